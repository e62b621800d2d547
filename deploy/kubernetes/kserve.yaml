# Skydew as a KServe runtime. Push the Dockerfile's cpu target to your registry, and put its name in `image`.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: skydew
spec:
  annotations: { prometheus.kserve.io/port: "8080", prometheus.kserve.io/path: /metrics }
  supportedModelFormats: [{ name: skydew, version: "1", autoSelect: true }]
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: skydew:0.1.0
      args: [serve, --models=/mnt/models, --port=8080]
      ports: [{ containerPort: 8080, protocol: TCP }]
      env:
        # Long enough for every proxy to learn that the pod is going.
        - { name: SKYDEW_DRAIN_SECONDS, value: "10" }
      resources:
        requests: { cpu: "2", memory: 2Gi }
        limits: { cpu: "2", memory: 2Gi }
      readinessProbe:
        httpGet: { path: /v2/health/ready, port: 8080 }
        periodSeconds: 2
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: detector
  # Before KServe 0.16, the mode is called RawDeployment.
  annotations: { serving.kserve.io/deploymentMode: Standard, serving.kserve.io/autoscalerClass: hpa }
spec:
  predictor:
    # Kubernetes would otherwise set SKYDEW_PORT if a Service is called skydew.
    enableServiceLinks: false
    # KServe's defaults, 30 s and 80% of the CPU, would cut draining short and scale long after the budget is missed.
    terminationGracePeriodSeconds: 60
    minReplicas: 2
    maxReplicas: 20
    scaleMetric: cpu
    scaleTarget: 20
    model:
      modelFormat: { name: skydew }
      protocolVersion: v2
      # A folder as for --models. Each bundle in it answers at /v2/models/FOLDER/infer.
      storageUri: pvc://models/skydew
