# Four jobs of two GPUs, which a quota of four lets run in two waves, and one
# for a partition, which draws on the quota of GPU memory.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-gpus, namespace: kerf-example-queue}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.nvidia.com, count: 2}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: partition, namespace: kerf-example-queue}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: 1g.10gb.mig.nvidia.com, count: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-1
  namespace: kerf-example-queue
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: two-gpus}]
      containers:
        - name: main
          image: localhost/kerf-workload:dev
          command: [sh, -c, "nvidia-smi -L && sleep 2"]
          resources: {claims: [{name: gpu}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-2
  namespace: kerf-example-queue
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: two-gpus}]
      containers:
        - name: main
          image: localhost/kerf-workload:dev
          command: [sh, -c, "nvidia-smi -L && sleep 2"]
          resources: {claims: [{name: gpu}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-3
  namespace: kerf-example-queue
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: two-gpus}]
      containers:
        - name: main
          image: localhost/kerf-workload:dev
          command: [sh, -c, "nvidia-smi -L && sleep 2"]
          resources: {claims: [{name: gpu}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-4
  namespace: kerf-example-queue
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: main
          image: localhost/kerf-workload:dev
          command: [sh, -c, "nvidia-smi -L && sleep 2"]
          resources: {limits: {nvidia.com/gpu: 2}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  namespace: kerf-example-queue
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: partition}]
      containers:
        - name: main
          image: localhost/kerf-workload:dev
          command: [sh, -c, "nvidia-smi -L && sleep 2"]
          resources: {claims: [{name: gpu}]}
