{{- $monitor := (.Values.monitoring).podMonitor | default dict }}
{{- if and $monitor.enabled (not $monitor.scrapeClass) }}
# A PodMonitor takes a token only from a Secret. Kubernetes fills this one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "kerf.fullname" . }}-usage-reader
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "kerf.fullname" . }}-usage-reader
type: kubernetes.io/service-account-token
{{- end }}
