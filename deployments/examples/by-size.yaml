# One line asks for 12 GiB of a GPU.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-size
---
apiVersion: v1
kind: Pod
metadata:
  name: twelve
  namespace: kerf-example-size
spec:
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        limits:
          kerf.dev/gpu-memory: 12Gi
