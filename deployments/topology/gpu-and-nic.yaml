# A GPU and a network card under one PCIe root. Replace the class
# nic.example.com with that of your network driver.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: gpu-and-nic
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
        - name: nic
          exactly:
            deviceClassName: nic.example.com
      constraints:
        - matchAttribute: resource.kubernetes.io/pcieRoot
