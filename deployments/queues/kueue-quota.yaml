# A queue with six GPUs' worth of quota: four whole, and the memory of two in partitions and shares.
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
    - coveredResources: [cpu, memory, nvidia.com/gpu, kerf.dev/gpu-memory]
      flavors:
        - name: gpu-nodes
          resources:
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 512Gi}
            - {name: nvidia.com/gpu, nominalQuota: 4}
            - {name: kerf.dev/gpu-memory, nominalQuota: 159Gi}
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
