{{- /* The parts of the policies in sharing.yaml. Package sharing writes the same selectors. */}}

{{- /* What each added selector begins with, as a CEL string. */}}
{{- define "kerf.sharing.opening" -}}
'device.driver != "{{ .Values.driverName }}" || cel.bind(kerf, device.attributes["{{ .Values.driverName }}"], '
{{- end }}

{{- define "kerf.sharing.head" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" .root }}-{{ .name }}
  labels:
    {{- include "kerf.labels" .root | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" .root }}-{{ .name }}
  {{- if .perClass }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" .root }}-{{ .name }}
  labels:
    {{- include "kerf.labels" .root | nindent 4 }}
spec:
  failurePolicy: {{ .failurePolicy }}
  reinvocationPolicy: Never
  {{- if .perClass }}
  paramKind: {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
  {{- end }}
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims]
        operations: [{{ .operation }}]
{{- end }}

{{- /* The requests and subrequests of a claim, with the expressions that they have. */}}
{{- define "kerf.sharing.asks" -}}
{{ . }}.spec.?devices.?requests.orValue([]).transformList(i, r, has(r.exactly) ?
[{"path": dyn("/spec/devices/requests/" + string(i) + "/exactly"), "name": dyn(r.name), "base": dyn(r.name), "spec": dyn(r.exactly),
"has": dyn(r.exactly.?selectors.orValue([]).map(s, s.?cel.?expression.orValue("")))}] :
r.?firstAvailable.orValue([]).transformList(j, sub,
{"path": dyn("/spec/devices/requests/" + string(i) + "/firstAvailable/" + string(j)), "name": dyn(r.name + "/" + sub.name), "base": dyn(r.name), "spec": dyn(sub),
"has": dyn(sub.?selectors.orValue([]).map(s, s.?cel.?expression.orValue("")))})
).flatten().filter(a, !a.spec.?adminAccess.orValue(false))
{{- end }}

{{- /* The patch that gives the ask a some expressions. */}}
{{- define "kerf.sharing.patch" -}}
JSONPatch{op: "add", path: a.path + "/selectors", value: ({{ . }}).map(e, {"cel": {"expression": e}})}
{{- end }}

{{- /* The variables and the mutation for the configs of a claim, or for those of a class that the claim leaves in force. */}}
{{- define "kerf.sharing.configs" -}}
{{- $ours := printf `filter(c, c.?opaque.?driver.orValue("") == %q)` .root.Values.driverName -}}
variables:
  - name: opening
    expression: {{ include "kerf.sharing.opening" .root | quote }}
  - name: asks
    expression: >-
      {{- include "kerf.sharing.asks" "object" | nindent 6 }}
      {{- if .perClass }}.filter(a, a.spec.deviceClassName == params.metadata.name){{ end }}
  - name: own
    expression: object.spec.devices.?config.orValue([]).{{ $ours }}
  # For each ask, and each kind of config, the configs that Prepare would stop at. The last counts.
  - name: candidates
    expression: >-
      variables.asks.map(a, ["GpuConfig", "MigDeviceConfig"].map(kind, {"kind": dyn(kind), "configs": dyn(
      {{- if .perClass }}
      variables.own.exists(c,
      {{- else }}
      variables.own.filter(c,
      {{- end }}
      a.name in c.?requests.orValue([]) ||
      c.opaque.parameters.kind == kind && (size(c.?requests.orValue([])) == 0 || a.base in c.requests))
      {{- if .perClass }}
      ? [] : params.spec.config.{{ $ours }}.filter(c, c.opaque.parameters.kind == kind)
      {{- end }})}))
  - name: settings
    expression: >-
      variables.candidates.map(kinds, kinds.filter(k, size(k.configs) > 0).map(k,
      [k.configs[size(k.configs) - 1].opaque.parameters].map(p, {
      "kind": dyn(k.kind),
      "wrong": dyn(p.kind != k.kind),
      "mps": dyn(p.?sharing.?strategy.orValue("") == "MPS"),
      "multiUser": dyn(p.?sharing.?mpsConfig.?multiUser.orValue(false) == true),
      "limited": dyn(p.?sharing.?mpsConfig.?defaultActiveThreadPercentage.hasValue() || p.?sharing.?mpsConfig.?defaultPinnedDeviceMemoryLimit.hasValue() ||
      size(p.?sharing.?mpsConfig.?defaultPerDevicePinnedMemoryLimit.orValue({})) > 0),
      "interval": dyn(p.?sharing.?timeSlicingConfig.?interval.orValue(""))})[0]))
  - name: added
    expression: >-
      variables.settings.map(kinds, kinds.map(s, [s.wrong ? ["false"] :
      (s.mps ? ['kerf.type != "shared" && kerf.?mpsSupport.orValue("") != "Unsupported"'] : []) +
      (s.multiUser ? ['kerf.?mpsSupport.orValue("") != "SingleUser"'] : []) +
      (s.limited ? ['(!has(kerf.mpsSupport) || kerf.cudaComputeCapability.compareTo(semver("7.0.0")) >= 0)'] : []) +
      (s.limited || s.interval != "" ? ['kerf.type != "mps"'] : []) +
      (s.interval in ["Short", "Medium", "Long"] ? ['kerf.?timeSlicing.orValue(true)'] : [])].filter(needs, size(needs) > 0).map(needs,
      variables.opening + (s.kind == "GpuConfig" ? 'kerf.type == "mig"' : 'kerf.type != "mig"') + " || " + needs.join(" && ") + ")")).flatten() +
      kinds.filter(s, s.kind == "GpuConfig" && !s.wrong && s.interval in ["Default", "Short", "Medium", "Long"]).map(s,
      variables.opening + 'kerf.?timeSliceInterval.orValue("") in ["", "' + s.interval + '"])'))
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        variables.asks.transformList(i, a, size(variables.added[i]) > 0,
        {{ include "kerf.sharing.patch" "a.has.filter(e, !(e in variables.added[i])) + variables.added[i]" }})
{{- end }}
