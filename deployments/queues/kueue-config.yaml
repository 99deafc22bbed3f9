# For Kueue 0.19: controller_manager_config.yaml in its ConfigMap kueue-manager-config.
# Whole GPUs are charged to nvidia.com/gpu, and partitions and shares to kerf.dev/gpu-memory.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
featureGates:
  KueueDRAIntegrationConsumableCapacity: true
  # With it, limits would bypass the transformations, and those of a class with a source be refused.
  KueueDRAIntegrationExtendedResource: false
integrations:
  frameworks: [batch/job]
resources:
  # For jobs with a ResourceClaimTemplate.
  deviceClassMappings:
    - {name: nvidia.com/gpu, deviceClassNames: [gpu.nvidia.com]}
    - name: kerf.dev/gpu-memory
      # Kueue takes at most eight.
      deviceClassNames:
        - shared.gpu.nvidia.com
        - mps.gpu.nvidia.com
        - isolated.gpu.nvidia.com
        - mig.nvidia.com
        - 1g.10gb.mig.nvidia.com
        - 2g.20gb.mig.nvidia.com
        - 3g.40gb.mig.nvidia.com
        - 4g.40gb.mig.nvidia.com
      sources:
        - capacity:
            name: memory
            driver: gpu.nvidia.com
            deviceSelector: {cel: {expression: 'device.driver == "gpu.nvidia.com"'}}
  # For jobs with limits.
  transformations:
    # Beside a size, nvidia.com/gpu counts pieces and not whole GPUs. The negative
    # outputs cancel this one, and Kueue raises a sum below zero to zero.
    - {input: nvidia.com/gpu, strategy: Replace, outputs: {nvidia.com/gpu: 1}}
    - {input: kerf.dev/gpu-memory, strategy: Replace, multiplyBy: nvidia.com/gpu, outputs: {kerf.dev/gpu-memory: 1, nvidia.com/gpu: -1}}
    - {input: nvidia.com/gpumem, strategy: Replace, multiplyBy: nvidia.com/gpu, outputs: {kerf.dev/gpu-memory: 1Mi, nvidia.com/gpu: -1}}
    - {input: kerf.dev/gpu-compute, strategy: Replace}
    - {input: nvidia.com/gpucores, strategy: Replace}
    - {input: nvidia.com/gpumem-percentage, strategy: Replace}
    # The memory of an H100's profiles. `kerf devices --class mig.nvidia.com` shows yours.
    - {input: nvidia.com/mig-1g.10gb, strategy: Replace, outputs: {kerf.dev/gpu-memory: 9984Mi}}
    - {input: nvidia.com/mig-1g.20gb, strategy: Replace, outputs: {kerf.dev/gpu-memory: 20096Mi}}
    - {input: nvidia.com/mig-2g.20gb, strategy: Replace, outputs: {kerf.dev/gpu-memory: 20096Mi}}
    - {input: nvidia.com/mig-3g.40gb, strategy: Replace, outputs: {kerf.dev/gpu-memory: 40448Mi}}
    - {input: nvidia.com/mig-4g.40gb, strategy: Replace, outputs: {kerf.dev/gpu-memory: 40448Mi}}
    - {input: nvidia.com/mig-7g.80gb, strategy: Replace, outputs: {kerf.dev/gpu-memory: 81152Mi}}
