# A manifest written for the device plugin, unchanged.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-extended
---
apiVersion: v1
kind: Pod
metadata:
  name: legacy
  namespace: kerf-example-extended
spec:
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        limits:
          nvidia.com/gpu: 1
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
