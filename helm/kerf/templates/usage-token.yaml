{{- /* An upgrade keeps the token that the cluster has. */}}
{{- $kept := dig "data" "token" "" (lookup "v1" "Secret" .Release.Namespace "kerf-usage") }}
apiVersion: v1
kind: Secret
metadata:
  name: kerf-usage
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
data:
  token: {{ $kept | default (randAlphaNum 40 | b64enc) | quote }}
