# Pods that name this group in spec.schedulingGroup.podGroupName start once eight of them fit.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata:
  name: training
spec:
  schedulingPolicy:
    gang:
      minCount: 8
