# Two simulated servers, whose replicas each ask for a whole GPU. Their rates are not a real model's.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ranker
spec:
  replicas: 3
  selector:
    matchLabels: {app: ranker}
  template:
    metadata:
      labels: {app: ranker}
    spec:
      containers:
        - name: server
          image: localhost/kerf:dev
          command: [kerf-sim, serve, --rate=70, --memory=4096]
          ports:
            - containerPort: 8000
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits:
              nvidia.com/gpu: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
spec:
  replicas: 2
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
    spec:
      containers:
        - name: server
          image: localhost/kerf:dev
          command: [kerf-sim, serve, --rate=140, --memory=12288]
          ports:
            - containerPort: 8000
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits:
              nvidia.com/gpu: 1
