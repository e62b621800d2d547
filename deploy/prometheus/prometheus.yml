global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: skydew
    static_configs:
      - targets: ["skydew:8000"]
