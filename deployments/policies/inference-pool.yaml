# The large GPUs of the inference pool offer two sizes of partition, and keep
# small ones carved.
apiVersion: kerf.dev/v1alpha1
kind: GPUPolicy
metadata:
  name: inference
spec:
  nodeSelector:
    matchLabels:
      pool: inference
  selectors:
    - cel:
        expression: device.capacity["gpu.nvidia.com"].memory.isGreaterThan(quantity("70Gi"))
  forms: [mig]
  profiles: [1g.10gb, 3g.40gb]
  keepReady:
    - {profile: 1g.10gb, count: 2}
---
# The first GPU of each of those nodes is kept for work outside Kubernetes.
apiVersion: kerf.dev/v1alpha1
kind: GPUPolicy
metadata:
  name: reserved
spec:
  nodeSelector:
    matchLabels:
      pool: inference
  selectors:
    - cel:
        expression: device.attributes["gpu.nvidia.com"].index == 0
  withheld: true
