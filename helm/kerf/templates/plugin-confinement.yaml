{{- /* RBAC cannot tell one node's plugin from another's. The node in its token can. */}}
{{- define "kerf.confinement" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" .root }}-plugin-own-{{ .name }}
  labels:
    {{- include "kerf.labels" .root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ .group }}]
        apiVersions: [{{ .version }}]
        resources: [{{ .resources }}]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-the-plugin
      expression: request.userInfo.username == "system:serviceaccount:{{ include "kerf.namespace" .root }}:{{ include "kerf.fullname" .root }}-plugin"
  variables:
    - name: node
      expression: request.userInfo.extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: target
      expression: 'request.operation == "DELETE" ? oldObject : object'
  validations:
    - expression: {{ printf `variables.node != "" && %s` .rule | quote }}
      messageExpression: '"the plugin on node \"" + variables.node + "\" may write only {{ .allowed }}"'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" .root }}-plugin-own-{{ .name }}
  labels:
    {{- include "kerf.labels" .root | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" .root }}-plugin-own-{{ .name }}
  validationActions: [Deny]
{{- end }}

{{- /* The node, pool and driver of a slice cannot change. */}}
{{- include "kerf.confinement" (dict "root" . "name" "slices" "group" "resource.k8s.io" "version" "v1" "resources" "resourceslices"
  "rule" (printf `variables.target.spec.?nodeName.orValue("") == variables.node && variables.target.spec.pool.name == variables.node && variables.target.spec.driver == %q` .Values.driverName)
  "allowed" "the slices of its own node, pool and driver") }}

{{- include "kerf.confinement" (dict "root" . "name" "gpunode" "group" "kerf.dev" "version" "v1alpha1" "resources" "gpunodes, gpunodes/status"
  "rule" `variables.target.metadata.name == variables.node && (request.operation != "CREATE" || !has(object.spec))`
  "allowed" "the status of its own GPUNode") }}

{{- $same := list `object.metadata.name == variables.node` }}
{{- $kept := `%s.metadata.?%s.orValue({}).all(key, key in %s || %s.metadata.?%[2]s[?key] == %[1]s.metadata.?%[2]s[?key])` }}
{{- range $field, $keys := dict "labels" `["kerf.dev/in-use", "nvidia.com/gpu.clique"]` "annotations" `["kerf.dev/labelled-clique"]` }}
{{- $same = concat $same (list (printf $kept "object" $field $keys "oldObject") (printf $kept "oldObject" $field $keys "object")) }}
{{- end }}
{{- range list "?spec" "metadata.?finalizers" "metadata.?ownerReferences" }}
{{- $same = append $same (printf "object.%s == oldObject.%[1]s" .) }}
{{- end }}
{{- /* The annotation repeats a label that the plugin has set. Of any other, it may only drop the annotation. */}}
{{- $label := `metadata.?labels[?"nvidia.com/gpu.clique"]` }}
{{- $note := `metadata.?annotations[?"kerf.dev/labelled-clique"]` }}
{{- $sets := printf `(!oldObject.%s.hasValue() || oldObject.%[1]s == oldObject.%[2]s) && object.%[1]s == object.%[2]s` $label $note }}
{{- $leaves := printf `object.%s == oldObject.%[1]s && (!object.%[2]s.hasValue() || object.%[2]s == oldObject.%[2]s)` $label $note }}
{{- $same = append $same (printf "(%s || %s)" $sets $leaves) }}
{{- include "kerf.confinement" (dict "root" . "name" "node" "group" `""` "version" "v1" "resources" "nodes"
  "rule" (join " && " $same) "allowed" "the label kerf.dev/in-use of its own Node, and nvidia.com/gpu.clique unless somebody else has set it") }}

{{- /* Kubernetes checks this itself from 1.36 on. */}}
{{- include "kerf.confinement" (dict "root" . "name" "claims" "group" "resource.k8s.io" "version" "v1" "resources" "resourceclaims/status"
  "rule" `object.status.?allocation == oldObject.status.?allocation && object.status.?reservedFor == oldObject.status.?reservedFor && object.status.allocation.devices.results.exists(r, r.pool == variables.node)`
  "allowed" "status.devices, in the claims of its own node") }}

{{- $others := `%s.metadata.?annotations.orValue({}).transformMap(key, value, key != "kerf.dev/sync-requested", value)` }}
{{- include "kerf.confinement" (dict "root" . "name" "pods" "group" `""` "version" "v1" "resources" "pods/status"
  "rule" (printf `object.spec.?nodeName.orValue("") == variables.node && object.status == oldObject.status && object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?finalizers == oldObject.metadata.?finalizers && %s == %s` (printf $others "object") (printf $others "oldObject"))
  "allowed" "the annotation kerf.dev/sync-requested, on the pods of its own node") }}

{{- $own := `%s.?source.?host.orValue("") == variables.node` }}
{{- $about := `(object.involvedObject.kind == "Node" ? object.involvedObject.name == variables.node : object.involvedObject.kind == "Pod" && object.reason == "GPUMemoryExceeded")` }}
{{- include "kerf.confinement" (dict "root" . "name" "events" "group" `""` "version" "v1" "resources" "events"
  "rule" (printf `%s && (oldObject == null || %s) && %s` (printf $own "object") (printf $own "oldObject") $about)
  "allowed" "Events in its own name: about its Node, and GPUMemoryExceeded about a pod") }}
