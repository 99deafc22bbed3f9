# A queue with six GPUs' worth of quota: four whole, and two in partitions.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gpu-nodes
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: batch
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu, nvidia.com/mig-1g.10gb, nvidia.com/mig-3g.40gb]
      flavors:
        - name: gpu-nodes
          resources:
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 512Gi}
            - {name: nvidia.com/gpu, nominalQuota: 4}
            - {name: nvidia.com/mig-1g.10gb, nominalQuota: 7}
            - {name: nvidia.com/mig-3g.40gb, nominalQuota: 2}
---
apiVersion: v1
kind: Namespace
metadata:
  name: kerf-example-queue
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: batch
  namespace: kerf-example-queue
spec:
  clusterQueue: batch
