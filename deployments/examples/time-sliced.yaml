# Two pods take turns on one GPU, in long slices. Pods of any namespace can join them.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-shared
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: share
  namespace: kerf-example-shared
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: shared.gpu.nvidia.com
            capacity:
              requests:
                memory: 4Gi
                compute: 100
      config:
        - opaque:
            driver: gpu.nvidia.com
            parameters:
              apiVersion: resource.nvidia.com/v1beta1
              kind: GpuConfig
              sharing:
                strategy: TimeSlicing
                timeSlicingConfig:
                  interval: Long
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook-a
  namespace: kerf-example-shared
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: share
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
  name: notebook-b
  namespace: kerf-example-shared
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: share
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
