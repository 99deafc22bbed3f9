# The namespaces labelled team=web may hold four GPUs, of which two may be H100s.
# Under kerf-scheduler they take back up to one and a half from teams that borrow.
apiVersion: kerf.dev/v1alpha1
kind: GPUQuota
metadata:
  name: web
spec:
  namespaceSelector:
    matchLabels: {team: web}
  limit: 4
  guaranteed: 1.5
  models:
    - {name: H100, limit: 2}
