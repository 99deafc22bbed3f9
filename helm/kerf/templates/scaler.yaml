{{- if include "kerf.scalerEnabled" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kerf.fullname" . }}-scaler
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "kerf.selector" "controller" | nindent 4 }}
  ports:
    - {name: scaler, port: 6000, targetPort: scaler}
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
    - {parameter: caCert, name: {{ include "kerf.fullname" . }}-scaler-client-tls, key: ca.crt}
    - {parameter: tlsClientCert, name: {{ include "kerf.fullname" . }}-scaler-client-tls, key: tls.crt}
    - {parameter: tlsClientKey, name: {{ include "kerf.fullname" . }}-scaler-client-tls, key: tls.key}
{{- end }}
