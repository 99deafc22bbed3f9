apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: {{.ConfigDir}}kubelet.crt
tlsPrivateKeyFile: {{.ConfigDir}}kubelet.key
authentication:
  x509:
    clientCAFile: {{.ConfigDir}}ca.crt
maxPods: 250
# There is no DNS. Naming a server keeps a warning out of every pod's events.
clusterDNS: [127.0.0.1]
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins

# Take the host as it is.
failCgroupV1: false
failSwapOn: false
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
makeIPTablesUtilChains: false

# The host's disk and memory are not the node's to manage, and an image that was
# collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 1Mi
  nodefs.available: 1Mi
  imagefs.available: 1Mi
