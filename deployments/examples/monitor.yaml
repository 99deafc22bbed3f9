# An administrator's pod that sees every GPU of its node, busy or not, and holds none.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-monitor
  labels:
    resource.kubernetes.io/admin-access: "true"
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: all-gpus
  namespace: kerf-example-monitor
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: monitor.gpu.nvidia.com
            allocationMode: All
            adminAccess: true
---
apiVersion: v1
kind: Pod
metadata:
  name: exporter
  namespace: kerf-example-monitor
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: all-gpus
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"]
      resources:
        claims:
          - name: gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
