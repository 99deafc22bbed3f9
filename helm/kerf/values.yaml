# `make generate` turns these comments into docs/reference/chart-values.md.

# For a parent chart's `condition: kerf.enabled`.
enabled: true
# A parent chart's. `imageRegistry` replaces the registry of `image.repository`, `imagePullSecrets` are added, and the rest is ignored.
global: {}
# What the objects' names begin with, in at most 40 characters. Empty means `kerf`. The names of the classes, the scheduler, the Leases and the ClusterTriggerAuthentication stay.
fullnameOverride: ""
# An existing namespace for the objects. Empty means the release's.
namespaceOverride: ""
# For every object and pod of the chart. They may not replace the chart's own `app.kubernetes.io` labels.
commonLabels: {}

image:
  # The one image of all programs.
  repository: localhost/kerf
  # Empty means the chart's appVersion, which is `dev` in a checkout. In a file, put a number in quotes.
  tag: ""
  # Such as `sha256:…`. It outranks the tag.
  digest: ""
  # For every container.
  pullPolicy: IfNotPresent
# For every pod: names, or `{name: NAME}`.
imagePullSecrets: []
# For every pod. They may not replace the labels by which the pods are selected.
podLabels: {}
# For every pod.
podAnnotations: {}

# The DRA driver's name, which is also the domain of its attributes. Class names do not follow it.
driverName: gpu.nvidia.com
# The NVIDIA driver's root on the nodes. Empty searches the usual places.
driverRoot: ""
# The kubelet's `--root-dir`.
kubeletDir: /var/lib/kubelet
# Where the container runtime reads CDI specs.
cdiDir: /var/run/cdi
# 1 logs each claim, 3 the scheduler's reasons for each placement, and 4 the search for the driver's files.
logLevel: 0

health:
  # Classes of XIDs that differ from the default, as in `{109: transient}`.
  xids: {}
  # Time without an XID after which its taint ends, unless the driver asks for a reset.
  quiet: 2m

metrics:
  # Time between samples of the GPUs' use: from 200ms to 10s, or 0s for none.
  sampleInterval: 5s
  # Also export dcgm-exporter's names and labels.
  dcgmNames: false

deviceClasses:
  # Create the classes `gpu.nvidia.com` and `mig.nvidia.com`. Turn it off while NVIDIA's chart still owns them.
  nvidiaNames: true
  # The resource that whole GPUs also serve, and with `.shared` time-sliced shares. Empty serves none.
  extendedResourceName: nvidia.com/gpu
  # Each gets the class `PROFILE.mig.nvidia.com`, which also serves `nvidia.com/mig-PROFILE`.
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

sizes:
  # Turn HAMi's limits and annotations into claims. Turn it off while HAMi still serves some nodes.
  hami: true
  # The same for KAI's and Run:ai's annotations.
  kai: true
  # Schedulers that you have removed, such as `kai-scheduler`. Pods that name one go to the default scheduler.
  replacedSchedulers: []

plugin:
  # Narrows the nodes further.
  nodeSelector: {}
  # Empty means the nodes that carry one of the usual GPU labels.
  affinity: {}
  # Tolerations of the chart's Jobs, which also get `controller.tolerations`. The plugin and kerf-mps tolerate every taint.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  # A system class gets the ResourceQuota that GKE asks for. Empty means none.
  priorityClassName: system-node-critical
  # On a busy node the plugin gets only the CPU that it requests. With 10m, a burst of pods can outlast the kubelet's deadline.
  resources:
    requests: {cpu: 100m, memory: 64Mi}
  # Nodes updated at a time: a number or a percentage.
  maxUnavailable: 3
  # More flags of kerf-plugin, which the chart does not check.
  extraArgs: []

controller:
  # Run kerf-controller, for sizes, quotas, policies, carving ahead and admission. The plugin works without it.
  enabled: true
  # One leads, and all serve admission.
  replicas: 1
  # The node selector of the controller's pods.
  nodeSelector: {}
  # The affinity of the controller's pods.
  affinity: {}
  # A cluster may have only GPU nodes, or beside them only a system pool.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
    - {key: sku, value: gpu}
    - {key: CriticalAddonsOnly, operator: Exists}
  # As for the plugin.
  priorityClassName: system-cluster-critical
  # Raise them for a large cluster: 1,000 nodes take about 300 MiB.
  resources:
    requests: {cpu: 100m, memory: 64Mi}

consolidation:
  # `"off"`; `report`, which plans but does not evict; or `act`, which needs `scheduler.enabled`.
  mode: report
  # Time between plans, 1s or more. It is also how long a pod must be pending to get a placement opened,
  # and how long, up to a minute, a replacement must stay Ready.
  interval: 1m
  # The most evictions in any hour, up to 1,000.
  movesPerHour: 10
  # The most evictions in one step, up to 100. A fuller node is emptied over several.
  movesPerStep: 8
  # How long a workload is left alone after one of its pods was moved, up to 24h.
  cooldown: 1h
  # How long a fence and the booked places wait for the replacements, 3s or more.
  fenceTimeout: 5m
  # Claims that have done no work for this long are reported. 0s reports none.
  idleAfter: 1h

scaler:
  # Have the controller serve KEDA's external scaler. Install KEDA first.
  enabled: false
  # KEDA's namespace, where the controller puts its client certificate.
  kedaNamespace: keda

scheduler:
  # Run kerf-scheduler, which packs, and route GPU pods to it. Needs Kubernetes 1.37.
  enabled: false
  # One leads.
  replicas: 2
  # Give it the gates that the cluster's own scheduler has, as in `{GenericWorkload: true}`.
  featureGates: {}
  # More of kube-scheduler's flags, which the chart does not check.
  extraArgs: []
  # The node selector of the scheduler's pods.
  nodeSelector: {}
  # The affinity of the scheduler's pods.
  affinity: {}
  # A cluster may have only GPU nodes, or beside them only a system pool.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
    - {key: sku, value: gpu}
    - {key: CriticalAddonsOnly, operator: Exists}
  # As for the plugin.
  priorityClassName: system-cluster-critical
  # These serve 100 nodes of 8 GPUs. Add 0.7 MiB for each further node.
  resources:
    requests: {cpu: 100m, memory: 192Mi}

topology:
  # Node labels from the widest domain to the narrowest, by which gangs are placed. Empty means the zone, the labels of AWS, Google Cloud and OCI, and `nvidia.com/gpu.clique`.
  levels: []

mps:
  # Run kerf-mps beside each plugin. Without it, no node offers MPS.
  enabled: true
  # The MPS daemons and servers count against these, so set no memory limit lightly.
  resources:
    requests: {cpu: 25m, memory: 16Mi}

networkPolicy:
  # Allow Kerf's pods only the traffic that they need.
  enabled: false
  # The peers from which the API server calls the webhook, and the plugins for `kerf`, as in `[{ipBlock: {cidr: 10.0.0.1/32}}]`. Empty means any, since clusters differ.
  apiServerPeers: []
  # The ports of the API server's endpoints, and of its Service.
  apiServerPorts: [443, 6443]
  # The peers that may scrape metrics, as in `[{namespaceSelector: {matchLabels: {team: monitoring}}}]`. Empty means any.
  scraperPeers: []

monitoring:
  podMonitor:
    # Create PodMonitors. They need the Prometheus Operator.
    enabled: false
    # The labels by which your Prometheus selects them.
    labels: {}
    # Time between scrapes. Empty means Prometheus's own.
    interval: ""
    # A scrape class of your Prometheus that sends its own token to the plugins.
    # Empty means the token of the ServiceAccount kerf-usage-reader, in a Secret.
    scrapeClass: ""
  rules:
    # Create the alerts. They need the Prometheus Operator.
    enabled: false
    # The labels by which your Prometheus selects them.
    labels: {}
    # How long a claim may do no work before KerfClaimIdle fires.
    idleSeconds: 3600

simulator:
  # Give every node simulated GPUs in place of real ones.
  enabled: false
  # The boards of a node without the label `kerf.dev/simulated-gpus`.
  gpus: H100-80GB:2
  # The driver of a node without the label `kerf.dev/simulated-driver`: a generation
  # such as 535, or a whole version. Empty means the simulator's default.
  driver: ""
