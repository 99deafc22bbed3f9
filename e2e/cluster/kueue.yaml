# Kueue for tests: one pod, which runs the program that its node borrows from the host.
apiVersion: v1
kind: Namespace
metadata: {name: {{.Namespace}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kueue, namespace: {{.Namespace}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kueue}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: kueue, namespace: {{.Namespace}}}]
---
apiVersion: v1
kind: Secret
metadata: {name: kueue, namespace: {{.Namespace}}}
data: {config.yaml: {{.Config}}, tls.crt: {{.Cert}}, tls.key: {{.Key}}}
---
apiVersion: v1
kind: Pod
metadata: {name: kueue, namespace: {{.Namespace}}, labels: {app: kueue}}
spec:
  serviceAccountName: kueue
  containers:
    - name: manager
      image: {{.Image}}
      command: [/kueue, --config=/etc/kueue/metrics/certs/config.yaml]
      readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 1, timeoutSeconds: 5}
      volumeMounts:
        - {name: program, mountPath: /kueue}
        - {name: files, mountPath: /etc/kueue/metrics/certs}
        - {name: files, mountPath: /tmp/k8s-webhook-server/serving-certs}
        - {name: files, mountPath: /visibility}
  volumes:
    - {name: program, hostPath: {path: {{.BinDir}}/kueue, type: File}}
    - {name: files, secret: {secretName: kueue}}
---
apiVersion: v1
kind: Service
metadata: {name: kueue, namespace: {{.Namespace}}}
spec:
  selector: {app: kueue}
  ports: [{port: 443, targetPort: 9443}]
---
# Of Kueue's webhooks, the one that suspends a new Job.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: kueue}
webhooks:
  - name: mjob.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {matchExpressions: [{key: kueue.x-k8s.io/queue-name, operator: Exists}]}
    rules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]
    clientConfig:
      caBundle: {{.CA}}
      service: {name: kueue, namespace: {{.Namespace}}, path: /mutate-batch-v1-job}
