# `skydew detect` on a cluster that KubeRay starts for it. Push the Dockerfile's ray target, and put its name in `image`.
# Every pod sees the imagery at the same path. If the job is started again, it goes on from the work beside its output.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: skydew-detect
spec:
  entrypoint: skydew detect /data/imagery --mosaic --ray auto -o /data/objects.gpkg
  shutdownAfterJobFinishes: true
  backoffLimit: 3
  rayClusterSpec:
    # Ray wants a token. With these, KubeRay 1.6 or newer makes one and gives it to every pod.
    rayVersion: "2.61.0"
    authOptions: { mode: token }
    headGroupSpec:
      # The head plans tiles and joins them, so it gets no actors.
      rayStartParams: { num-cpus: "0" }
      template:
        spec: &pod
          securityContext: { runAsNonRoot: true, fsGroup: 10001 }
          containers:
            - name: ray
              image: skydew-ray:0.1.0
              resources:
                requests: { cpu: "4", memory: 4Gi }
                limits: { cpu: "4", memory: 4Gi }
              volumeMounts: [{ name: data, mountPath: /data }]
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: imagery }
    workerGroupSpecs:
      - groupName: detectors
        replicas: 8
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec: *pod
