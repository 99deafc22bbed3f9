{{/*
The part of a pod spec that puts it on the GPU nodes, and keeps it there while they have GPU pods.
Those need the plugin to end, and kerf-mps to run.
*/}}
{{- define "kerf.gpuNodes" -}}
nodeSelector: {kubernetes.io/os: linux}
{{- with include "kerf.gpuAffinity" . | fromYaml }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
tolerations: [{operator: Exists}]
{{- with .Values.plugin.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with include "kerf.imagePullSecrets" . }}{{ . | nindent 0 }}{{ end }}
{{- end }}

{{/* Cluster Autoscaler would otherwise evict a DaemonSet's pod beside those that need it to end. */}}
{{- define "kerf.outlivesDrain" }}cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"{{ end }}

{{/* Selects the nodes that match both plugin.affinity and plugin.nodeSelector, and those that the plugin has labelled as in use. */}}
{{- define "kerf.gpuAffinity" }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $affinity := deepCopy (.Values.plugin.affinity | default dict) }}
{{- $terms := get (get ($affinity.nodeAffinity | default dict) $required | default dict) "nodeSelectorTerms" | default list }}
{{- if not (or $affinity .Values.simulator.enabled) }}
{{- $terms = include "kerf.usualGPULabels" . | fromYamlArray }}
{{- end }}

{{- /* A pod's own nodeSelector would bind the last term too. */}}
{{- range $key, $value := .Values.plugin.nodeSelector }}
{{- $terms = $terms | default (list dict) }}
{{- range $terms }}
{{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) (dict "key" $key "operator" "In" "values" (list $value))) }}
{{- end }}
{{- end }}

{{- if $terms }}
{{- $terms = append $terms (dict "matchExpressions" (list (dict "key" "kerf.dev/in-use" "operator" "Exists"))) }}
{{- $_ := set $affinity "nodeAffinity" (set ($affinity.nodeAffinity | default dict) $required (dict "nodeSelectorTerms" $terms)) }}
{{- end }}
{{- toYaml $affinity }}
{{- end }}

{{- define "kerf.usualGPULabels" }}
{{- range list "nvidia.com/gpu.present" "feature.node.kubernetes.io/pci-10de.present" "feature.node.kubernetes.io/pci-0300_10de.present" "feature.node.kubernetes.io/pci-0302_10de.present" }}
- matchExpressions: [{key: {{ . }}, operator: In, values: ["true"]}]
{{- end }}
{{- /* AKS, now and formerly; Karpenter on Azure and on AWS; EKS Auto Mode. These also name other makers. */}}
{{- range list "kubernetes.azure.com/accelerator" "accelerator" "karpenter.azure.com/sku-gpu-manufacturer" "karpenter.k8s.aws/instance-gpu-manufacturer" "eks.amazonaws.com/instance-gpu-manufacturer" }}
- matchExpressions: [{key: {{ . }}, operator: In, values: [nvidia]}]
{{- end }}
{{- /* What Cluster Autoscaler takes for a GPU node on GKE, EKS and Cluster API. The value is a model. */}}
{{- range list "cloud.google.com/gke-accelerator" "k8s.amazonaws.com/accelerator" "cluster-api/accelerator" }}
- matchExpressions: [{key: {{ . }}, operator: Exists}]
{{- end }}
{{- end }}
