{{- $monitor := (.Values.monitoring).podMonitor | default dict }}
{{- if $monitor.enabled }}
{{- range $component := .Values.controller.enabled | default false | ternary (list "plugin" "controller") (list "plugin") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kerf-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- merge (dict) ($monitor.labels | default dict) (include "kerf.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "kerf.selector" $component | nindent 6 }}
  podMetricsEndpoints:
    - path: /metrics
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
      {{- if eq $component "controller" }}
      port: metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: kerf-controller}
      {{- else }}
      port: http
      authorization:
        credentials: {name: kerf-usage, key: token}
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: kerf-plugin}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # A series then continues when the plugin's pod is replaced.
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # These name a tenant. Left in, they would make the plugin the holder of every free GPU.
        - {action: labeldrop, regex: namespace|pod|container}
      {{- end }}
{{- end }}
{{- end }}
