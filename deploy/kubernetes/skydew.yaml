# Push the Dockerfile's cpu target to your registry, and put its name in `image`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skydew
spec:
  selector:
    matchLabels: { app: skydew }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: skydew }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8000" }
    spec:
      # Kubernetes would otherwise set SKYDEW_PORT to the Service's address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: skydew }
      containers:
        - name: skydew
          image: skydew:0.1.0
          ports: [{ name: http, containerPort: 8000 }]
          env:
            # Long enough for every proxy to learn that the pod is going.
            - { name: SKYDEW_DRAIN_SECONDS, value: "10" }
            - name: SKYDEW_API_KEY
              valueFrom:
                secretKeyRef: { name: skydew, key: api-key, optional: true }
          # Workers are sized from the limit. With an equal request, the static CPU manager gives whole cores.
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "2", memory: 2Gi }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: skydew
spec:
  selector: { app: skydew }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: skydew
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: skydew }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # Queueing misses the budget long before the cores are full.
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 20 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: skydew
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: skydew }
