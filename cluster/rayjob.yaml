# kubectl apply -f cluster/rayjob.yaml
# Needs the KubeRay operator, the image of cluster/Dockerfile, and a secret with the AWS_* variables for the bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gazecast-train
spec:
  entrypoint: python -m platform.train --data s3://BUCKET/store --out s3://BUCKET/runs/first --workers 4
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: gazecast:0.3.0
              envFrom:
                - secretRef: {name: gazecast-s3}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: gazecast:0.3.0
                envFrom:
                  - secretRef: {name: gazecast-s3}
                resources:
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
