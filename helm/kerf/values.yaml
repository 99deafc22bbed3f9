# docs/chart.md describes each value.

image:
  repository: localhost/kerf
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
# For every pod of the chart.
podAnnotations: {}

driverName: gpu.nvidia.com
# The NVIDIA driver's root on the nodes. Empty searches the usual places.
driverRoot: ""
kubeletDir: /var/lib/kubelet
cdiDir: /var/run/cdi
logLevel: 0

health:
  # Classes of XIDs that differ from the default, as in {109: transient}.
  xids: {}
  # Time without an XID after which its taint ends, unless the driver asks for a reset.
  quiet: 2m

metrics:
  # Time between samples of the GPUs' use: at least 200ms, or 0s for none.
  sampleInterval: 5s
  # Also export dcgm-exporter's names and labels.
  dcgmNames: false

deviceClasses:
  # Turn off while NVIDIA's chart still owns gpu.nvidia.com and mig.nvidia.com.
  nvidiaNames: true
  # The resource that whole GPUs also serve. Empty serves none.
  extendedResourceName: nvidia.com/gpu
  # Each gets the class PROFILE.mig.nvidia.com, which also serves nvidia.com/mig-PROFILE.
  migProfiles: [
    # A100 with 40 GB
    1g.5gb, 1g.5gb+me, 2g.10gb, 3g.20gb, 4g.20gb, 7g.40gb,
    # A100 and H100 with 80 GB
    1g.10gb, 1g.10gb+me, 1g.20gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.80gb,
    # A30
    1g.6gb, 1g.6gb+me, 2g.12gb, 2g.12gb+me, 4g.24gb,
    # H200
    1g.18gb, 1g.18gb+me, 1g.35gb, 2g.35gb, 3g.71gb, 4g.71gb, 7g.141gb,
    # B200
    1g.23gb, 1g.23gb+me, 1g.45gb, 2g.45gb, 3g.90gb, 4g.90gb, 7g.180gb,
    # RTX PRO 6000 Blackwell
    1g.24gb, 1g.24gb+me, 1g.24gb+gfx, 1g.24gb+me.all, 1g.24gb-me, 2g.48gb, 2g.48gb+gfx, 2g.48gb+me.all, 2g.48gb-me, 4g.96gb, 4g.96gb+gfx,
    ]

plugin:
  nodeSelector: {}
  # Empty means the nodes that carry one of the usual GPU labels.
  affinity: {}
  # For the chart's Jobs. The plugin and kerf-mps tolerate every taint.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  # Nodes updated at a time: a number or a percentage.
  maxUnavailable: 3
  extraArgs: []

controller:
  # Policies, carving ahead and admission. The plugin works without it.
  enabled: true
  replicas: 1
  nodeSelector: {}
  affinity: {}
  # A cluster may have only GPU nodes.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 10m, memory: 64Mi}

consolidation:
  # "off"; report, which plans and evicts nothing; or act, which needs Kubernetes 1.37.
  mode: report
  interval: 1m
  movesPerHour: 10
  # To empty one node, or open one placement.
  movesPerStep: 8
  # How long a workload is left alone after one of its pods was moved.
  cooldown: 1h
  # How long a fence waits for the replacements.
  fenceTimeout: 5m
  # Claims that have done no work for this long are reported. 0s reports none.
  idleAfter: 1h

scaler:
  # Has the controller serve KEDA's external scaler. Install KEDA first.
  enabled: false
  # Where KEDA reads the Secrets of a ClusterTriggerAuthentication: its own namespace.
  kedaNamespace: keda

scheduler:
  # Runs kerf-scheduler, which packs, and routes GPU pods to it. Needs Kubernetes 1.37.
  enabled: false
  replicas: 2
  # Give it the gates that the cluster's own scheduler has, as in {GenericWorkload: true}.
  featureGates: {}
  extraArgs: []
  nodeSelector: {}
  affinity: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  priorityClassName: system-cluster-critical
  # Serves 100 nodes of 8 GPUs. Add 0.7 MiB for each further node.
  resources:
    requests: {cpu: 100m, memory: 192Mi}

mps:
  # Runs kerf-mps beside each plugin. Without it, claims for MPS fail.
  enabled: true
  # The MPS daemons and servers count against these, so set no memory limit lightly.
  resources:
    requests: {cpu: 1m, memory: 16Mi}

# Both need the Prometheus Operator. Give them the labels that your Prometheus selects.
monitoring:
  podMonitor:
    enabled: false
    labels: {}
    # Empty means Prometheus's own.
    interval: ""
    # A scrape class of your Prometheus that sends its own token to the plugins.
    # Empty means the token of the ServiceAccount kerf-usage-reader, in a Secret.
    scrapeClass: ""
  rules:
    enabled: false
    labels: {}
    # How long a claim may do no work before KerfClaimIdle fires.
    idleSeconds: 3600

simulator:
  # Gives every node simulated GPUs in place of real ones.
  enabled: false
  # The boards of a node without the label kerf.dev/simulated-gpus.
  gpus: H100-80GB:2
  # The driver of a node without the label kerf.dev/simulated-driver: a generation
  # such as 535, or a whole version. Empty means the simulator's default.
  driver: ""
