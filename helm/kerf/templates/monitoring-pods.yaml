{{- $monitor := (.Values.monitoring).podMonitor | default dict }}
{{- if $monitor.enabled }}
{{- range $component := .Values.controller.enabled | default false | ternary (list "plugin" "controller") (list "plugin") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "kerf.fullname" $ }}-{{ $component }}
  namespace: {{ include "kerf.namespace" $ | quote }}
  labels:
    {{- merge (dict) ($monitor.labels | default dict) (include "kerf.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- if and $monitor.scrapeClass (eq $component "plugin") }}
  scrapeClass: {{ $monitor.scrapeClass | quote }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "kerf.selector" $component | nindent 6 }}
  podMetricsEndpoints:
    - path: /metrics
      scheme: https
      # Each pod signs its own certificate, and a PodMonitor takes one authority for all.
      tlsConfig: {insecureSkipVerify: true}
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
      # A series' own namespace and node name a tenant and its GPUs, not the pod that serves it.
      honorLabels: true
      {{- if eq $component "controller" }}
      port: metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: kerf-controller}
      {{- else }}
      port: https
      {{- if not $monitor.scrapeClass }}
      authorization:
        credentials: {name: {{ include "kerf.fullname" $ }}-usage-reader, key: token}
      {{- end }}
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
