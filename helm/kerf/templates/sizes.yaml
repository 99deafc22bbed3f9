{{- /* What package sizing reads. A null value, as after an upgrade with --reuse-values, means the default. */}}
{{- $sizes := .Values.sizes | default dict }}
{{- $limits := list `name.startsWith("kerf.dev/")` }}
{{- $annotations := list `key.startsWith("kerf.dev/gpu-")` }}
{{- if include "kerf.reads" $sizes.hami }}
{{- $limits = append $limits `name.startsWith("nvidia.com/gpumem") || name.startsWith("nvidia.com/gpucore") || name == "nvidia.com/priority"` }}
{{- $annotations = append $annotations `key.matches("^nvidia.com/((no)?use-gpu(type|uuid)|numa-bind|vgpu-mode)$") || key.matches("^hami.io/((node|gpu)-scheduler-policy|device-scoring-weights)$")` }}
{{- end }}
{{- if include "kerf.reads" $sizes.kai }}
{{- $annotations = append $annotations `key in ["gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"] || key.startsWith("nvidia.com/container.")` }}
{{- end }}
{{- $containers := `(dyn(%[1]s).spec.containers + dyn(%[1]s).spec.?initContainers.orValue([]))` }}
{{- $sized := printf `%s.exists(c, [c.?resources.?limits, c.?resources.?requests].exists(list, list.orValue({}).exists(name, %s))) || object.metadata.?annotations.orValue({}).exists(key, %s)`
  (printf $containers "object") (join " || " $limits) (join " || " $annotations) }}
{{- $mirror := `object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue()` }}
{{- if .Values.controller.enabled }}
{{- $replaced := printf `object.spec.?schedulerName.orValue("") in %s` ($sizes.replacedSchedulers | default list | compact | toJson) }}
{{- $undoes := printf `object.spec.?resourceClaims != oldObject.spec.?resourceClaims || object.spec.schedulerName != oldObject.spec.schedulerName || oldObject.spec.?tolerations.orValue([]).exists(t, !(t in object.spec.?tolerations.orValue([]))) || %s.map(c, c.?resources) != %s.map(c, c.?resources)`
  (printf $containers "object") (printf $containers "oldObject") }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "kerf.fullname" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
  annotations: {kerf.dev/inject-ca: "true"}
webhooks:
  {{- /* Untranslated, such a pod could run without its GPU, or with a whole one. While the controller is down, the name is all that its author is told. */}}
  - name: gpu-sizes-need-kerf-controller.admission.kerf.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 10
    # Another webhook may add a container.
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: is-no-mirror
        expression: {{ printf `!%s` $mirror | quote }}
      # An update matters only if it would undo the translation, as applying the manifest again does.
      - name: has-a-size
        expression: {{ printf `%s || (oldObject == null ? %s : oldObject.metadata.?annotations[?"kerf.dev/gpu-request"].hasValue() && (%s))` (printf `%s && (oldObject == null || object.spec.schedulerName != oldObject.spec.schedulerName)` $replaced) $sized $undoes | quote }}
    {{- include "kerf.webhookClient" (dict "root" . "path" "/mutate/pods") | nindent 4 }}
  {{- /* Only node pools need a change to these pods, which must start while the controller is down. */}}
  {{- $counted := printf `name.startsWith("nvidia.com/") || name.startsWith("deviceclass.resource.kubernetes.io/") || name == %q` (.Values.deviceClasses.extendedResourceName | default "") }}
  - name: node-pools.admission.kerf.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 2
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    matchConditions:
      - name: is-not-translated
        expression: {{ printf `!%s && !object.metadata.?annotations[?"kerf.dev/gpu-request"].hasValue()` $mirror | quote }}
      - name: may-want-gpus
        expression: {{ printf `has(object.spec.resourceClaims) || %s.exists(c, c.?resources.?limits.orValue({}).exists(name, %s))` (printf $containers "object") $counted | quote }}
    {{- include "kerf.webhookClient" (dict "root" . "path" "/mutate/unsized-pods") | nindent 4 }}
{{- else }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-sizes
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  validations:
    - expression: {{ printf `%s || !(%s)` $mirror $sized | quote }}
      message: a GPU by size needs kerf-controller; set the chart's controller.enabled, or ask with a ResourceClaimTemplate
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-sizes
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-sizes
  validationActions: [Deny]
{{- end }}
