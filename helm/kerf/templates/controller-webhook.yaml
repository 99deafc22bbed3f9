{{- if .Values.controller.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kerf.fullname" . }}-webhook
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "kerf.selector" "controller" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.fullname" . }}-webhook
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  # For the caBundle, to which a policy confines it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ include "kerf.fullname" . | quote }}]
    verbs: [get, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kerf.fullname" . }}-webhook
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kerf.fullname" . }}-webhook}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.fullname" . }}-controller, namespace: {{ include "kerf.namespace" . | quote }}}
---
{{- $configured := printf `config.orValue([]).exists(c, c.?opaque.?driver.orValue("") == %q)` .Values.driverName }}
{{- /* An administrator's own class may select Kerf's devices, and only the controller can tell. */}}
{{- $delicate := `requests.orValue([]).exists(r, (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).exists(a, has(a.capacity) || has(a.tolerations) || !(a.deviceClassName == "gpu.nvidia.com" || a.deviceClassName == "shared.gpu.nvidia.com" || a.deviceClassName.endsWith("mig.nvidia.com"))))` }}
{{- $relevant := dict
  "resourceclaims" (printf "object.spec.?devices.?%s || object.spec.?devices.?%s" $configured $delicate)
  "resourceclaimtemplates" (printf "object.spec.?spec.?devices.?%s || object.spec.?spec.?devices.?%s" $configured $delicate)
  "deviceclasses" (printf "object.spec.?%s" $configured) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "kerf.fullname" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
  annotations: {kerf.dev/inject-ca: "true"}
webhooks:
  {{- /* An absent controller must block no claim. Prepare checks again. */}}
  {{- range $resource, $condition := $relevant }}
  {{- include "kerf.webhook" (dict "root" $ "group" "resource.k8s.io" "version" "v1" "resource" $resource "failurePolicy" "Ignore" "relevant" $condition) | nindent 2 }}
  {{- end }}
  {{- /* A policy does nothing without the controller, and an unchecked one could withhold every GPU. */}}
  {{- include "kerf.webhook" (dict "root" $ "group" "kerf.dev" "version" "v1alpha1" "resource" "gpupolicies" "failurePolicy" "Fail") | nindent 2 }}
  {{- include "kerf.webhook" (dict "root" $ "group" "kerf.dev" "version" "v1alpha1" "resource" "gpuquotas" "failurePolicy" "Fail") | nindent 2 }}
  {{- /* Only namespaces under a quota wait for the controller. While it is down, the name is all that their pods are told. */}}
  - name: gpu-quota.admission.kerf.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 10
    matchPolicy: Equivalent
    namespaceSelector:
      matchLabels: {kerf.dev/has-gpu-quota: "true"}
    rules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims/status]
        operations: [UPDATE]
    matchConditions:
      - name: allocates-gpus
        expression: {{ include "kerf.allocatesGPUs" . | quote }}
    {{- include "kerf.webhookClient" (dict "root" . "path" "/validate/allocations") | nindent 4 }}
  {{- $pinned := `object.spec.?nodeName.orValue("") != "" && !object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue()` }}
  {{- $asks := `(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, c.?resources.?requests.orValue({}).exists(name, (%s) && string(c.resources.requests[name]) != "0"))` }}
  {{- $gpu := printf $asks (printf `name in [%q, "%[1]s.shared"] || name.startsWith("nvidia.com/mig-")` (.Values.deviceClasses.extendedResourceName | default "")) }}
  {{- $pods := dict "root" $ "group" "" "version" "v1" "resource" "pods" "operations" "CREATE" }}
  {{- /* Unchecked, such a pod would run without its GPU. While the controller is down, the name is all that its author is told. */}}
  {{- include "kerf.webhook" (merge (dict "name" "use-nodeselector-not-nodename" "failurePolicy" "Fail" "relevant" (printf "%s && %s" $pinned $gpu)) $pods) | nindent 2 }}
  {{- include "kerf.webhook" (merge (dict "failurePolicy" "Ignore" "relevant" (printf "%s && !%s && (has(object.spec.resourceClaims) || %s)" $pinned $gpu (printf $asks `name.contains("/")`))) $pods) | nindent 2 }}
{{- end }}
