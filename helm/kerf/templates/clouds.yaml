{{- /* GKE admits a pod of a system priority class only where a quota names the class. Elsewhere this does nothing. */}}
{{- $classes := list }}
{{- range list .Values.plugin .Values.controller .Values.scheduler }}
{{- if has (.).priorityClassName (list "system-node-critical" "system-cluster-critical") }}
{{- $classes = append $classes .priorityClassName }}
{{- end }}
{{- end }}
{{- if $classes }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "kerf.fullname" . }}-critical-pods
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ $classes | uniq | toJson }}}
{{- end }}
{{- if include "kerf.onOpenShift" . }}
---
# For the plugin and kerf-mps. The other pods fit the SCC restricted-v2.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-plugin-scc
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-plugin, namespace: {{ include "kerf.namespace" . | quote }}}
{{- end }}
