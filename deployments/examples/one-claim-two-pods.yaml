# Two pods use one claim, and so one partition.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-one-claim
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: common
  namespace: kerf-example-one-claim
spec:
  devices:
    requests:
      - name: gpu
        exactly:
          deviceClassName: mig.nvidia.com
---
apiVersion: v1
kind: Pod
metadata:
  name: producer
  namespace: kerf-example-one-claim
spec:
  resourceClaims:
    - name: gpu
      resourceClaimName: common
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
---
apiVersion: v1
kind: Pod
metadata:
  name: consumer
  namespace: kerf-example-one-claim
spec:
  resourceClaims:
    - name: gpu
      resourceClaimName: common
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
