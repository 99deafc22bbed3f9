{{/* Not empty if the scaler is on. */}}
{{- define "kerf.scalerEnabled" -}}
{{- if (.Values.scaler).enabled }}
  {{- if not .Values.controller.enabled }}
    {{- fail "scaler.enabled needs controller.enabled, because the controller serves the scaler" }}
  {{- end -}}
true
{{- end }}
{{- end }}

{{- define "kerf.kedaNamespace" }}{{ (.Values.scaler).kedaNamespace | default "keda" }}{{ end }}

{{/*
The data of the scaler's Secret, in server, and of KEDA's, in client. Both are
made anew unless the cluster has both, from one authority. The root remembers
them, so that all templates of one rendering agree.
*/}}
{{- define "kerf.scalerCertificates" -}}
{{- if not .scalerCertificates }}
  {{- $server := (lookup "v1" "Secret" .Release.Namespace "kerf-scaler").data | default dict }}
  {{- $client := (lookup "v1" "Secret" (include "kerf.kedaNamespace" .) "kerf-scaler-client").data | default dict }}
  {{- if or (not $server) (ne (get $server "ca.crt") (get $client "ca.crt")) }}
    {{- $host := printf "kerf-scaler.%s" .Release.Namespace }}
    {{- $ca := genCA "kerf-scaler-ca" 3650 }}
    {{- $leaf := genSignedCert "kerf-scaler" nil (list $host (print $host ".svc") (print $host ".svc.cluster.local")) 3650 $ca }}
    {{- $server = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
    {{- $leaf = genSignedCert "keda" nil nil 3650 $ca }}
    {{- $client = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
  {{- end }}
  {{- $_ := set . "scalerCertificates" (dict "server" $server "client" $client) }}
{{- end }}
{{- toYaml .scalerCertificates }}
{{- end }}
