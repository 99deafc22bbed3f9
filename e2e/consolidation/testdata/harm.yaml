# Each object's label says where it starts.
apiVersion: v1
kind: Pod
metadata: {name: anchor, labels: {app: anchor, home: node-1}}
spec:
  containers:
    - {name: main, image: "localhost/kerf-workload:dev", command: [sleep, "86400"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata: {name: small-anchor, labels: {app: small-anchor, home: node-3}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - {name: main, image: "localhost/kerf-workload:dev", command: [sleep, "86400"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train, labels: {home: node-2}}
spec:
  template:
    metadata: {labels: {app: train}}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      volumes: [{name: work, emptyDir: {}}]
      containers:
        - {name: main, image: "localhost/kerf-workload:dev", command: [sleep, "86400"], resources: {limits: {nvidia.com/gpu: 1}}}
---
# It asks for any GPU, would rather be away from the anchor, and cannot start beside it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: model, labels: {home: later}}
spec:
  selector: {matchLabels: {app: model}}
  template:
    metadata: {labels: {app: model}}
    spec:
      terminationGracePeriodSeconds: 1
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: anchor}}}}
      resourceClaims: [{name: gpu, resourceClaimTemplateName: any-gpu}]
      containers:
        - name: main
          image: localhost/kerf-workload:dev
          command: [sh, -c, '[ "$NODE" != node-1 ] && exec sleep 86400']
          # Without a probe it would be ready until the kubelet sees it crash, which can take longer than this cluster's interval.
          startupProbe: {exec: {command: [sh, -c, '[ "$NODE" != node-1 ]']}, periodSeconds: 1, failureThreshold: 60}
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          envFrom: [{secretRef: {name: token}}]
          resources: {claims: [{name: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: any-gpu, labels: {home: later}}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}
---
apiVersion: v1
kind: Secret
metadata: {name: token, labels: {home: later}}
