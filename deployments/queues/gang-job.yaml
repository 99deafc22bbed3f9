# Two workers of two GPUs each, which start together and as close as they can be.
# It needs kerf-scheduler, and neither a CRD nor a feature gate.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        kueue.x-k8s.io/pod-group-name: train
      annotations:
        kueue.x-k8s.io/pod-group-total-count: "2"
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: main
          image: localhost/kerf-workload:dev
          command: [sh, -c, "nvidia-smi -L && sleep 2"]
          resources:
            limits: {nvidia.com/gpu: 2}
