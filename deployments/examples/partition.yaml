# Two MIG partitions, carved when claimed: one by profile, one by size.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-partition
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: by-profile
  namespace: kerf-example-partition
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.attributes["gpu.nvidia.com"].profile == "1g.10gb"
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: by-size
  namespace: kerf-example-partition
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("30Gi")) >= 0
---
apiVersion: v1
kind: Pod
metadata:
  name: small
  namespace: kerf-example-partition
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: by-profile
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
  name: large
  namespace: kerf-example-partition
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: by-size
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
