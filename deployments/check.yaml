# Runs kerf-plugin check once on one node. Set nodeName and the image: see docs/reference/drivers.md.
apiVersion: v1
kind: Pod
metadata:
  name: kerf-check
spec:
  nodeName: NODE
  restartPolicy: Never
  automountServiceAccountToken: false
  # NVML lists the processes that its caller can see.
  hostPID: true
  tolerations:
    - {operator: Exists}
  containers:
    - name: check
      image: IMAGE
      command: [kerf-plugin, check, --host-root=/host]
      env:
        # Keeps NVIDIA's runtime, where it is the default, from injecting a driver.
        - {name: NVIDIA_VISIBLE_DEVICES, value: void}
      securityContext:
        # NVML needs the GPUs' device nodes, and CAP_SYS_ADMIN to list partitions.
        privileged: true
        readOnlyRootFilesystem: true
      volumeMounts:
        - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
  volumes:
    - name: host
      hostPath: {path: /}
