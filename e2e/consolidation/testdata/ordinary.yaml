# What the ordinary pods find in the cluster, beside their nodes and volumes.
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: partition}, spec: {spec: {devices: {requests: [{name: gpu, exactly: {
  deviceClassName: mig.nvidia.com, selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "1g.10gb"'}}]}}]}}}}
---
{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: crowded}, spec: {drivers: [{name: disk.example.com, nodeID: crowded, allocatable: {count: 1}}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: scratch}, spec: {
  storageClassName: scratch, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: scratch}}}
