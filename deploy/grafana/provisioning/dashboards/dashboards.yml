apiVersion: 1
providers:
  - name: skydew
    options: { path: /etc/grafana/provisioning/dashboards }
