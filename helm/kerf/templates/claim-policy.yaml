{{- /* The plainer rules of internal/fleet/rules, for the chart's classes. Unlike the webhook, they hold while the controller is down. */}}
{{- $classes := list "shared.gpu.nvidia.com" "mps.gpu.nvidia.com" "monitor.gpu.nvidia.com" "isolated.gpu.nvidia.com" }}
{{- if .Values.deviceClasses.nvidiaNames }}
{{- $classes = concat $classes (list "gpu.nvidia.com" "mig.nvidia.com") }}
{{- end }}

{{- /* One rule. Both its fault and its message are CEL over a, which is an element of variables.asks. */}}
{{- define "kerf.claimRule" }}
    - expression: {{ printf `variables.asks.all(entries, entries.all(a, !(%s)))` .fault | quote }}
      messageExpression: {{ printf `variables.asks.map(entries, entries.filter(a, %s)).filter(found, size(found) > 0).map(found, found[0]).map(a, "request " + string(a.name) + ": " + %s)[0]` .fault .message | quote }}
      reason: Forbidden
{{- end }}
{{- $isolated := `!(dyn(namespaceObject).metadata.?labels[?"kerf.dev/isolation"].orValue("") in ["", "none"])` }}
{{- $tenant := `!a.spec.?adminAccess.orValue(false)` }}
{{- $mps := printf `a.spec.deviceClassName == "mps.gpu.nvidia.com" && %s` $tenant }}
{{- $memory := `quantity(string(a.amounts.memory)).asApproximateFloat()` }}
{{- $compute := `quantity(string(a.amounts.compute)).asApproximateFloat()` }}
{{- /* In thousandths, rounded, since a quantity such as 1.1k has no exact float. */}}
{{- $milli := `int(%s * 1000.0 + 0.5)` }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-claims
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    resourceRules:
      # Their specs cannot change.
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims, resourceclaimtemplates]
        operations: [CREATE]
  variables:
    - name: devices
      expression: 'dyn(request.resource.resource == "resourceclaims" ? dyn(object).spec : dyn(object).spec.spec).?devices.orValue({})'
    # A claim without requests has null there.
    - name: requests
      expression: 'dyn(variables.devices).?requests.orValue(dyn(null)) == null ? [] : dyn(variables.devices).requests'
    # For each request, those of its alternatives that are for Kerf.
    - name: asks
      expression: >-
        dyn(variables.requests).map(r, (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([]))
        .filter(s, s.deviceClassName in {{ toJson $classes }} || s.deviceClassName.endsWith(".mig.nvidia.com"))
        .map(s, {"name": dyn(has(r.exactly) ? r.name : r.name + "/" + s.name), "base": dyn(r.name), "spec": dyn(s), "amounts": dyn(s.?capacity.?requests.orValue({}))}))
    - name: gpuConfigs
      expression: >-
        dyn(variables.devices).?config.orValue([]).filter(c, c.?opaque.?driver.orValue("") == {{ quote .Values.driverName }} &&
        c.opaque.?parameters.?kind.orValue("") == "GpuConfig")
  validations:
    {{- include "kerf.claimRule" (dict
      "fault" (printf `%s && a.spec.?tolerations.orValue([]).exists(t, t.?key.orValue("") in ["", "kerf.dev/withdrawn"] && t.?effect.orValue("") in ["", "NoSchedule"] && t.?value.orValue("") == "")` $tenant)
      "message" `"tolerating every taint, or kerf.dev/withdrawn, would reach GPUs that an administrator withholds; give each toleration the key of another taint, such as gpu.nvidia.com/xid"`) }}
    {{- include "kerf.claimRule" (dict
      "fault" (printf `has(a.amounts.memory) && %s > 0.0 && %[1]s < 1e6` $memory)
      "message" (printf `"memory counts bytes, and this is under a megabyte; write a unit, as in " + [%s].map(m, m %% 1000 != 0 ? string(m) + "Mi" : string(m / 1000) + (m <= 200000 ? "Gi" : "Mi"))[0]` (printf $milli $memory))) }}
    {{- include "kerf.claimRule" (dict
      "fault" (printf `has(a.amounts.compute) && %s > 0.0 && (%[1]s > 1000.0 || %s %% 1000 != 0)` $compute (printf $milli $compute))
      "message" (printf `"compute counts whole thousandths of a GPU, up to 1000; write a number such as " + [%s].map(c, string(c > 100.0 ? 1000 : int(c * (c < 1.0 ? 1000.0 : 10.0) + 0.5)))[0]` $compute)) }}
    {{- include "kerf.claimRule" (dict
      "fault" (printf `%s && !(has(a.amounts.memory) && has(a.amounts.compute))` $mps)
      "message" `"an MPS share must state its limits in capacity.requests, such as {memory: 10Gi, compute: 250} for a quarter of the GPU"`) }}
    {{- include "kerf.claimRule" (dict
      "fault" (printf `%s && (has(a.amounts.memory) && %s <= 0.0 || has(a.amounts.compute) && %s <= 0.0)` $mps $memory $compute)
      "message" `"an MPS share has no unlimited amount; state a limit above 0"`) }}
    {{- include "kerf.claimRule" (dict
      "fault" (printf `%s && (a.spec.?count.orValue(1) > 1 || a.spec.?allocationMode.orValue("") == "All")` $mps)
      "message" `"a container can use one MPS share only; remove count and allocationMode, and give each share a request and a container of its own"`) }}
    {{- include "kerf.claimRule" (dict
      "fault" (printf `a.spec.deviceClassName == "monitor.gpu.nvidia.com" && %s` $tenant)
      "message" `"a monitor device needs adminAccess: true; set it under exactly, in a namespace labelled resource.kubernetes.io/admin-access=true"`) }}
    {{- include "kerf.claimRule" (dict
      "fault" (printf `a.spec.deviceClassName == "shared.gpu.nvidia.com" && %s && [variables.gpuConfigs.filter(c, !has(c.requests) || a.name in c.requests || a.base in c.requests)].exists(applying, size(applying) > 0 && applying[size(applying) - 1].opaque.parameters.?sharing.?strategy.orValue("") == "MPS")` $tenant)
      "message" `"MPS would shut the other claims out of a time-sliced GPU; use the class mps.gpu.nvidia.com, or claim a whole GPU"`) }}
    {{- include "kerf.claimRule" (dict
      "fault" (printf `a.spec.deviceClassName in ["shared.gpu.nvidia.com", "mps.gpu.nvidia.com"] && %s && %s` $tenant $isolated)
      "message" `"this namespace has the label kerf.dev/isolation, and gets no share; use the class isolated.gpu.nvidia.com, or the limit kerf.dev/gpu-memory"`) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-claims
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-claims
  validationActions: [Deny]
---
# The scheduler would make a claim for such a resource, and kerf-claims would refuse it at each attempt.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-resources
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  validations:
    - expression: >-
        !(dyn(object).spec.containers + dyn(object).spec.?initContainers.orValue([])).exists(c, ["mps", "monitor"].exists(form,
        string(c.?resources.?requests[?("deviceclass.resource.kubernetes.io/" + form + ".gpu.nvidia.com")].orValue("0")) != "0"))
      message: a resource cannot state the limits of an MPS share, or the adminAccess of a monitor device; ask for it with a ResourceClaimTemplate
      reason: Forbidden
    - expression: >-
        !(dyn(object).spec.containers + dyn(object).spec.?initContainers.orValue([])).exists(c,
        ["{{ .Values.deviceClasses.extendedResourceName }}.shared", "deviceclass.resource.kubernetes.io/shared.gpu.nvidia.com"].exists(name, string(c.?resources.?requests[?name].orValue("0")) != "0")) ||
        !({{ $isolated }}) &&
        [object.metadata.?annotations, object.metadata.?labels].all(marks, marks[?"kerf.dev/isolation"].orValue("") in ["", "none"])
      message: the pod or its namespace demands kerf.dev/isolation, and the pod asks for a share; use the limit kerf.dev/gpu-memory
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-resources
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-resources
  validationActions: [Deny]
