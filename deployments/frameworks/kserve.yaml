# A KServe InferenceService, each replica of which has a MIG partition.
#
# Tested: the API server accepts the claim template, and the predictor's pod starts
# on a simulated GPU with a stand-in for the image. The InferenceService follows
# KServe's source, and has not met its CRD. KServe and vLLM have not been run.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: chat
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("9Gi")) >= 0
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: chat
  annotations:
    # Knative refuses claims. Before KServe 0.16, write RawDeployment.
    serving.kserve.io/deploymentMode: Standard
spec:
  predictor:
    resourceClaims:
      - name: gpu
        resourceClaimTemplateName: chat
    containers:
      - name: kserve-container
        image: vllm/vllm-openai:v0.11.0
        command: [vllm, serve, Qwen/Qwen2.5-0.5B-Instruct, --port=8080, --served-model-name=chat, --max-model-len=8192]
        ports:
          - {containerPort: 8080, protocol: TCP}
        readinessProbe:
          httpGet: {path: /health, port: 8080}
        resources:
          claims:
            - name: gpu
          # KServe puts small defaults in place of any that are left out.
          requests: {cpu: "2", memory: 12Gi}
          limits: {cpu: "4", memory: 12Gi}
        volumeMounts:
          - {name: shm, mountPath: /dev/shm}
    volumes:
      - name: shm
        emptyDir: {medium: Memory, sizeLimit: 2Gi}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
