# Two containers run on one partition at once, through the claim's own MPS daemon.
# For a whole GPU, use the class gpu.nvidia.com and the kind GpuConfig.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-mps-config
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: partition
  namespace: kerf-example-mps-config
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.attributes["gpu.nvidia.com"].profile == "1g.5gb"
      config:
        - opaque:
            driver: gpu.nvidia.com
            parameters:
              apiVersion: resource.nvidia.com/v1beta1
              kind: MigDeviceConfig
              sharing:
                strategy: MPS
                mpsConfig:
                  defaultActiveThreadPercentage: 50
                  defaultPinnedDeviceMemoryLimit: 2Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: replicas
  namespace: kerf-example-mps-config
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: partition
  containers:
    - name: first
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; env | grep CUDA_MPS; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
    - name: second
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; env | grep CUDA_MPS; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
