apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
clusterCIDR: {{.PodRange}}
clientConnection:
  kubeconfig: {{.ConfigDir}}kube-proxy.kubeconfig

# Zero leaves the host's settings alone.
oomScoreAdj: 0
conntrack:
  maxPerCore: 0
  tcpEstablishedTimeout: 0s
  tcpCloseWaitTimeout: 0s
