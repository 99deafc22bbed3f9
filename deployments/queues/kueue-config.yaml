# Kueue's own configuration: controller_manager_config.yaml in its ConfigMap kueue-manager-config.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
featureGates:
  DynamicResourceAllocation: true
integrations:
  frameworks: [batch/job]
resources:
  # Each class is charged under its extended resource's name, so that a claim
  # and a request for that resource draw on one quota.
  deviceClassMappings:
    - {name: nvidia.com/gpu, deviceClassNames: [gpu.nvidia.com]}
    - {name: nvidia.com/mig-1g.10gb, deviceClassNames: [1g.10gb.mig.nvidia.com]}
    - {name: nvidia.com/mig-3g.40gb, deviceClassNames: [3g.40gb.mig.nvidia.com]}
