# A KubeRay cluster, each worker of which has a whole GPU.
#
# Tested: the API server accepts all of it, against the CRD of KubeRay 1.6.2, and a
# worker's pod starts on a simulated GPU with a stand-in for the image. KubeRay's
# operator and Ray have not been run.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: ray-worker
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 1
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: training
spec:
  rayVersion: 2.52.0
  headGroupSpec:
    rayStartParams:
      # Keeps tasks off the head.
      num-cpus: "0"
    template:
      spec:
        containers:
          - name: head
            image: rayproject/ray:2.52.0-gpu
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 0
      maxReplicas: 8
      rayStartParams:
        # KubeRay counts GPUs in limits, and not in claims. Keep equal to the claim's count.
        num-gpus: "1"
      template:
        spec:
          resourceClaims:
            - name: gpu
              resourceClaimTemplateName: ray-worker
          containers:
            - name: worker
              image: rayproject/ray:2.52.0-gpu
              resources:
                claims:
                  - name: gpu
                limits: {cpu: "4", memory: 16Gi}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists}
