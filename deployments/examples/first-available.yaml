# A Blackwell GPU if one is free, and otherwise half of another.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-fallback
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: best-effort
  namespace: kerf-example-fallback
spec:
  spec:
    devices:
      requests:
        - name: gpu
          firstAvailable:
            - name: blackwell
              deviceClassName: gpu.nvidia.com
              selectors:
                - cel:
                    expression: device.attributes["gpu.nvidia.com"].architecture == "Blackwell"
            - name: half
              deviceClassName: mig.nvidia.com
              selectors:
                - cel:
                    expression: device.attributes["gpu.nvidia.com"].computeSlices == 3
---
apiVersion: v1
kind: Pod
metadata:
  name: server
  namespace: kerf-example-fallback
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: best-effort
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
