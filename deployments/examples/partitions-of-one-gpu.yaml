# Two partitions of the same GPU, one for each container.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-same-gpu
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: pair
  namespace: kerf-example-same-gpu
spec:
  spec:
    devices:
      requests:
        - name: small
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.attributes["gpu.nvidia.com"].computeSlices == 1
        - name: medium
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.attributes["gpu.nvidia.com"].computeSlices == 2
      constraints:
        - matchAttribute: gpu.nvidia.com/parentUUID
---
apiVersion: v1
kind: Pod
metadata:
  name: pipeline
  namespace: kerf-example-same-gpu
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: pair
  containers:
    - name: encoder
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - {name: gpu, request: small}
    - name: model
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - {name: gpu, request: medium}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
