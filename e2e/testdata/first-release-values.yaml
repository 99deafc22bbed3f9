# The default values of the first release, which helm upgrade --reuse-values carries forward.
image:
  repository: localhost/kerf
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
podAnnotations: {}
driverName: gpu.nvidia.com
driverRoot: ""
kubeletDir: /var/lib/kubelet
cdiDir: /var/run/cdi
logLevel: 0
health:
  xids: {}
  quiet: 2m
metrics:
  sampleInterval: 5s
  dcgmNames: false
deviceClasses:
  nvidiaNames: true
  extendedResourceName: nvidia.com/gpu
  migProfiles: [1g.10gb, 1g.10gb+me, 1g.20gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.80gb]
plugin:
  nodeSelector: {}
  affinity: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  maxUnavailable: 3
  extraArgs: []
controller:
  enabled: true
  replicas: 1
  nodeSelector: {}
  affinity: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 10m, memory: 64Mi}
consolidation:
  mode: report
  interval: 1m
  movesPerHour: 10
  movesPerStep: 8
  cooldown: 1h
  fenceTimeout: 5m
  idleAfter: 1h
scaler:
  enabled: false
  kedaNamespace: keda
scheduler:
  enabled: false
  replicas: 2
  featureGates: {}
  extraArgs: []
  nodeSelector: {}
  affinity: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 100m, memory: 128Mi}
mps:
  enabled: true
  resources:
    requests: {cpu: 1m, memory: 16Mi}
monitoring:
  podMonitor:
    enabled: false
    labels: {}
    interval: ""
  rules:
    enabled: false
    labels: {}
    idleSeconds: 3600
simulator:
  enabled: false
  gpus: H100-80GB:2
