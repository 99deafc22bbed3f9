{{- if include "kerf.scalerEnabled" . }}
{{- $certificates := include "kerf.scalerCertificates" . | fromYaml }}
apiVersion: v1
kind: Service
metadata:
  name: kerf-scaler
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "kerf.selector" "controller" | nindent 4 }}
  ports:
    - {name: scaler, port: 6000, targetPort: scaler}
---
apiVersion: v1
kind: Secret
metadata:
  name: kerf-scaler
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- toYaml $certificates.server | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: kerf-scaler-client
  namespace: {{ include "kerf.kedaNamespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- toYaml $certificates.client | nindent 2 }}
---
# Any tenant may name this. KEDA alone holds the key, and says whose ScaledObject it asks about.
apiVersion: keda.sh/v1alpha1
kind: ClusterTriggerAuthentication
metadata:
  name: kerf
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  secretTargetRef:
    - {parameter: caCert, name: kerf-scaler-client, key: ca.crt}
    - {parameter: tlsClientCert, name: kerf-scaler-client, key: tls.crt}
    - {parameter: tlsClientKey, name: kerf-scaler-client, key: tls.key}
{{- end }}
