{{- /* Takes the root, a component, its ingress and egress rules, and perhaps a name and annotations. A node can always probe its own pods. */}}
{{- define "kerf.networkPolicy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "kerf.fullname" .root }}-{{ .name | default .component }}
  namespace: {{ include "kerf.namespace" .root | quote }}
  labels:
    {{- include "kerf.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  podSelector:
    matchLabels:
      {{- include "kerf.selector" .component | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with pick . "ingress" "egress" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- /* A rule for one port and the peers of a value. Without peers it admits anyone. */}}
{{- define "kerf.admit" }}
ports: [{port: {{ .port }}, protocol: TCP}]
{{- with .from }}
from: {{ toJson . }}
{{- end }}
{{- end }}

{{- if (.Values.networkPolicy).enabled }}
{{- $apiServer := .Values.networkPolicy.apiServerPeers }}
{{- $scrapers := .Values.networkPolicy.scraperPeers }}
{{- $controllers := list (dict "podSelector" (dict "matchLabels" (include "kerf.selector" "controller" | fromYaml))) }}
{{- $plugins := list (dict "podSelector" (dict "matchLabels" (include "kerf.selector" "plugin" | fromYaml))) }}

{{- /* AKS gives pods the API server by name. */}}
{{- $ports := list (dict "port" 53 "protocol" "UDP") (dict "port" 53 "protocol" "TCP") }}
{{- range .Values.networkPolicy.apiServerPorts | default (list 443 6443) }}
{{- $ports = append $ports (dict "port" (int .) "protocol" "TCP") }}
{{- end }}
{{- $toAPIServer := list (dict "ports" $ports) }}

{{- /* kerf reads the plugins through the API server's proxy. */}}
{{- $ingress := list }}
{{- range list $apiServer $scrapers $controllers }}
{{- $ingress = append $ingress (include "kerf.admit" (dict "port" 8443 "from" .) | fromYaml) }}
{{- end }}
{{- include "kerf.networkPolicy" (dict "root" . "component" "plugin" "ingress" (uniq $ingress) "egress" $toAPIServer) }}

{{- if (.Values.mps).enabled }}
{{- include "kerf.networkPolicy" (dict "root" . "component" "mps") }}
{{- end }}

{{- if .Values.controller.enabled }}
{{- $ingress = list (include "kerf.admit" (dict "port" 9443 "from" $apiServer) | fromYaml) (include "kerf.admit" (dict "port" 8080 "from" $scrapers) | fromYaml) }}
{{- $egress := append $toAPIServer (dict "to" $plugins "ports" (list (dict "port" 8443 "protocol" "TCP"))) }}
{{- if include "kerf.scalerEnabled" . }}
{{- $keda := list (dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" (include "kerf.kedaNamespace" .)))) }}
{{- $ingress = append $ingress (include "kerf.admit" (dict "port" 6000 "from" $keda) | fromYaml) }}
{{- /* The scaler reads vLLM's metrics, at a port that each trigger names. */}}
{{- $egress = append $egress (dict "to" (list (dict "namespaceSelector" dict)) "ports" (list (dict "protocol" "TCP"))) }}
{{- end }}
{{- include "kerf.networkPolicy" (dict "root" . "component" "controller" "ingress" $ingress "egress" $egress) }}
{{- end }}

{{- if (.Values.scheduler).enabled }}
{{- $ingress = list (include "kerf.admit" (dict "port" 10259 "from" $scrapers) | fromYaml) }}
{{- include "kerf.networkPolicy" (dict "root" . "component" "scheduler" "ingress" $ingress "egress" $toAPIServer) }}
{{- end }}

{{- include "kerf.networkPolicy" (dict "root" . "component" "uninstall-guard" "egress" $toAPIServer) }}
{{- /* The last Job runs when the others are gone, perhaps in a namespace that denies all traffic. */}}
{{- include "kerf.networkPolicy" (dict "root" . "component" "uninstall-guard" "name" "clean-up" "egress" $toAPIServer "annotations" (include "kerf.cleanUpMetadata" . | fromYaml).annotations) }}
{{- end }}
