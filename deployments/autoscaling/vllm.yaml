# A vLLM server that holds most of its GPU's memory, scaled by its queue and down to zero.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-vllm
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: server
  namespace: kerf-example-vllm
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel:
                  expression: device.attributes["gpu.nvidia.com"].productName == "NVIDIA L4"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
  namespace: kerf-example-vllm
spec:
  selector:
    matchLabels:
      app: server
  template:
    metadata:
      labels:
        app: server
    spec:
      resourceClaims:
        - name: gpu
          resourceClaimTemplateName: server
      containers:
        - name: main
          # A simulated server. Put yours here.
          image: localhost/kerf:dev
          command: [kerf-sim, work, --memory=20480, "--listen=:8000"]
          readinessProbe:
            httpGet: {path: /metrics, port: 8000}
            periodSeconds: 1
            timeoutSeconds: 3
          resources:
            claims:
              - name: gpu
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: server
  namespace: kerf-example-vllm
spec:
  scaleTargetRef:
    name: server
  minReplicaCount: 0
  maxReplicaCount: 6
  triggers:
    # One replica for every five waiting requests.
    - type: external
      authenticationRef: {kind: ClusterTriggerAuthentication, name: kerf}
      metadata:
        scalerAddress: kerf-scaler.kerf-system.svc:6000
        profile: vllm-queue-depth
        vllmPort: "8000"
    # Keeps it awake while it works with an empty queue. Memory stops counting once the GPU
    # has been idle for a while, and the high target leaves the number of replicas to the queue.
    - type: external
      authenticationRef: {kind: ClusterTriggerAuthentication, name: kerf}
      metadata:
        scalerAddress: kerf-scaler.kerf-system.svc:6000
        metricType: memory_used_percent
        activationThreshold: "5"
        targetValue: "1000"
        idleAfterSeconds: "60"
    # With no replica there is no GPU to watch, so something else must wake the server:
    # here, any pod labelled as its client. The high value asks for only one replica.
    - type: kubernetes-workload
      metadata:
        podSelector: app=client
        value: "1000"
