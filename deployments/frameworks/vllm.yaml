# A vLLM server on the smallest MIG partition that has 18 GiB.
#
# Tested: the API server accepts all of it, and the pod starts on a simulated GPU
# with a stand-in for the image. vLLM itself has not been run.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: small-llm
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("18Gi")) >= 0
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: small-llm
spec:
  selector:
    matchLabels:
      app: small-llm
  template:
    metadata:
      labels:
        app: small-llm
    spec:
      resourceClaims:
        - name: gpu
          resourceClaimTemplateName: small-llm
      containers:
        - name: server
          image: vllm/vllm-openai:v0.11.0
          command: [vllm, serve, Qwen/Qwen2.5-1.5B-Instruct, --port=8000, --max-model-len=8192]
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            claims:
              - name: gpu
            requests: {cpu: "2", memory: 12Gi}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
---
apiVersion: v1
kind: Service
metadata:
  # Not "vllm", for which Kubernetes would set VLLM_PORT, a setting of vLLM's.
  name: small-llm
spec:
  selector:
    app: small-llm
  ports:
    - {name: http, port: 80, targetPort: http}
