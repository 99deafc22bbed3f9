# A server on MIG partitions, with as many replicas as keep each about 60% busy.
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-utilization
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: server
  namespace: kerf-example-utilization
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.attributes["gpu.nvidia.com"].profile == "2g.20gb"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
  namespace: kerf-example-utilization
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
          command: [kerf-sim, work, --memory=16384, "--listen=:8000"]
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
  namespace: kerf-example-utilization
spec:
  scaleTargetRef:
    name: server
  minReplicaCount: 0
  maxReplicaCount: 6
  triggers:
    - type: external
      authenticationRef: {kind: ClusterTriggerAuthentication, name: kerf}
      metadata:
        scalerAddress: kerf-scaler.kerf-system.svc:6000
        targetGpuUtilization: "60"
        activationThreshold: "5"
    # With no replica there is no GPU to watch, so something else must wake the server:
    # here, any pod labelled as its client. The high value asks for only one replica.
    - type: kubernetes-workload
      metadata:
        podSelector: app=client
        value: "1000"
