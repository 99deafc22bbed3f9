# KEDA for tests: one pod, which runs the programs that its node borrows from the host.
apiVersion: v1
kind: ServiceAccount
metadata: {name: keda, namespace: {{.Namespace}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: keda}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: keda, namespace: {{.Namespace}}}]
---
apiVersion: v1
kind: Secret
metadata: {name: keda, namespace: {{.Namespace}}}
data: {ca.crt: {{.CA}}, tls.crt: {{.Cert}}, tls.key: {{.Key}}}
---
apiVersion: v1
kind: Pod
metadata: {name: keda, namespace: {{.Namespace}}, labels: {app: keda}}
spec:
  serviceAccountName: keda
  # There is no cluster DNS.
  hostAliases: [{ip: {{.ScalerIP}}, hostnames: [{{.ScalerHost}}]}]
  containers:
    - name: operator
      image: {{.Image}}
      command: [/operator, --enable-prometheus-metrics=false, --kube-api-qps=200, --kube-api-burst=400]
      env: [{name: WATCH_NAMESPACE, value: ""}]
      volumeMounts: [{name: operator, mountPath: /operator}, {name: certs, mountPath: /certs}]
    - name: adapter
      image: {{.Image}}
      command:
        - /adapter
        - --secure-port=6443
        - --cert-dir=/certs
        - --tls-cert-file=/certs/tls.crt
        - --tls-private-key-file=/certs/tls.key
        - --metrics-service-address=127.0.0.1:9666
      env: [{name: WATCH_NAMESPACE, value: ""}]
      readinessProbe: {httpGet: {scheme: HTTPS, path: /readyz, port: 6443}, periodSeconds: 1, timeoutSeconds: 5}
      volumeMounts: [{name: adapter, mountPath: /adapter}, {name: certs, mountPath: /certs}]
  volumes:
    - {name: operator, hostPath: {path: {{.BinDir}}/operator, type: File}}
    - {name: adapter, hostPath: {path: {{.BinDir}}/adapter, type: File}}
    - {name: certs, secret: {secretName: keda}}
---
apiVersion: v1
kind: Service
metadata: {name: keda, namespace: {{.Namespace}}}
spec:
  selector: {app: keda}
  ports: [{port: 443, targetPort: 6443}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.external.metrics.k8s.io}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: keda, namespace: {{.Namespace}}}
  caBundle: {{.CA}}
