{{- /* No scheduler reads a claim's namespace or configs, so these policies state them as selectors. Before 1.36 there are no shares. */}}
{{- if semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version }}
{{- $configured := printf `config.orValue([]).exists(c, c.?opaque.?driver.orValue("") == %q)` .Values.driverName }}
{{- /* Only a request that states its compute can get an MPS share. */}}
{{- $statesCompute := printf `capacity.?requests.orValue({}).exists(name, name in ["compute", "%s/compute"])` .Values.driverName }}
{{- /* Schedulers trust the tenant that a claim names, so no claim may pass this one by. */}}
{{ include "kerf.sharing.head" (dict "root" . "name" "claim-tenant" "operation" "CREATE" "failurePolicy" "Fail") }}
  matchConditions:
    - name: may-get-an-mps-share
      expression: >-
        dyn(object).spec.?devices.?requests.orValue(dyn(null)) != null && object.spec.devices.requests.exists(r,
        r.?exactly.?{{ $statesCompute }} || r.?firstAvailable.orValue([]).exists(sub, sub.?{{ $statesCompute }}))
  variables:
    - name: opening
      expression: >-
        {{ include "kerf.sharing.opening" . }} + 'kerf.?mpsTenant.orValue("") in ["", "'
    - name: group
      expression: dyn(namespaceObject).metadata.?labels[?"kerf.dev/mps-group"].orValue("")
    - name: selector
      expression: >-
        variables.opening + (variables.group == "" ? request.namespace : "@" + variables.group) + '"])'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          {{- include "kerf.sharing.asks" "object" | nindent 10 }}.filter(a, a.spec.?{{ $statesCompute }}).map(a,
          {{ include "kerf.sharing.patch" "a.has.filter(e, !e.startsWith(variables.opening)) + [variables.selector]" }})
---
{{- /* The webhook has the better words for a config that these cannot read. */}}
{{ include "kerf.sharing.head" (dict "root" . "name" "claim-configs" "operation" "CREATE" "failurePolicy" "Ignore") }}
  matchConditions:
    - name: has-a-config
      expression: object.spec.?devices.?{{ $configured }}
  {{- include "kerf.sharing.configs" (dict "root" .) | nindent 2 }}
---
{{ include "kerf.sharing.head" (dict "root" . "name" "class-configs" "operation" "CREATE" "failurePolicy" "Ignore" "perClass" true) }}
  matchConditions:
    - name: the-class-has-a-config
      expression: params.spec.?{{ $configured }}
  {{- include "kerf.sharing.configs" (dict "root" . "perClass" true) | nindent 2 }}
---
{{- /* A claim's spec cannot change, so applying its manifest again must not take the selectors away. */}}
{{ include "kerf.sharing.head" (dict "root" . "name" "claim-updates" "operation" "UPDATE" "failurePolicy" "Ignore") }}
  matchConditions:
    - name: changes-the-spec
      expression: object.spec != oldObject.spec
  variables:
    - name: opening
      expression: {{ include "kerf.sharing.opening" . | quote }}
    - name: stored
      expression: >-
        {{- include "kerf.sharing.asks" "oldObject" | nindent 8 }}
    - name: applied
      expression: >-
        {{- include "kerf.sharing.asks" "object" | nindent 8 }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.stored.filter(a, variables.applied.exists(b, b.path == a.path && b.has != a.has &&
          b.has.filter(e, !e.startsWith(variables.opening)) == a.has.filter(e, !e.startsWith(variables.opening)))).map(a,
          {{ include "kerf.sharing.patch" "a.has" }})
{{- end }}
