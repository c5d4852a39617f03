# kubectl apply -f cluster/rayjob.yaml
# Needs KubeRay 1.5.1 or later, the image of cluster/Dockerfile in REGISTRY, GPU nodes with NVIDIA's driver 580 or
# later, and a secret with the AWS_* variables for BUCKET.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gazecast-train
spec:
  entrypoint: python -m platform.train --data s3://BUCKET/store --out s3://BUCKET/runs/first --workers 4
  shutdownAfterJobFinishes: true
  runtimeEnvYAML: |
    env_vars:
      GAZECAST_DEVICE: cuda  # wait for GPUs, and never take CPUs instead
      RAY_JOB_STOP_WAIT_TIME_S: "300"  # stopping the job leaves time for a checkpoint
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: REGISTRY/gazecast:0.3.0
              envFrom:
                - secretRef: {name: gazecast-s3}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: REGISTRY/gazecast:0.3.0
                envFrom:
                  - secretRef: {name: gazecast-s3}
                resources:
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
