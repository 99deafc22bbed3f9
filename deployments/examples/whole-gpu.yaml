# A whole GPU with at least 70 GiB, alone.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-whole
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: large-gpu
  namespace: kerf-example-whole
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("70Gi")) >= 0
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  namespace: kerf-example-whole
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: large-gpu
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
