# A vLLM server whose model is split over two whole GPUs that NVLink joins.
#
# Tested: the API server accepts all of it, and the pod starts on simulated GPUs
# with a stand-in for the image. vLLM itself has not been run.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: large-llm
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            # Keep equal to --tensor-parallel-size.
            count: 2
            selectors:
              - cel:
                  expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("70Gi")) >= 0
      constraints:
        - matchAttribute: gpu.nvidia.com/nvlinkGroup
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: large-llm
spec:
  # A rolling update would wait for two more GPUs.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app: large-llm
  template:
    metadata:
      labels:
        app: large-llm
    spec:
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: large-llm
      containers:
        - name: server
          image: vllm/vllm-openai:v0.11.0
          command: [vllm, serve, Qwen/Qwen2.5-32B-Instruct, --port=8000, --tensor-parallel-size=2]
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            claims:
              - name: gpus
            requests: {cpu: "8", memory: 64Gi}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # The workers talk through shared memory, of which a pod has only 64 MiB by default.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
---
apiVersion: v1
kind: Service
metadata:
  name: large-llm
spec:
  selector:
    app: large-llm
  ports:
    - {name: http, port: 80, targetPort: http}
