# Two whole GPUs that NVLink joins.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-nvlink
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: pair
  namespace: kerf-example-nvlink
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
      constraints:
        - matchAttribute: gpu.nvidia.com/nvlinkGroup
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  namespace: kerf-example-nvlink
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: pair
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
