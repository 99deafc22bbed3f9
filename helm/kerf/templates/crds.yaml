{{- /* Not in crds/, which Helm never upgrades. They outlive the release, and with them the policies. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- with $.Values.commonLabels }}
{{- $_ := set $crd.metadata "labels" . }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
