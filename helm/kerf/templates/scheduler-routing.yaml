{{- if (.Values.scheduler).enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  # A pod that is not routed still runs.
  failurePolicy: Ignore
  # A webhook may add the GPU.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  matchConditions:
    # The members of a PodGroup must have one scheduler, so nothing in which they may differ counts.
    {{- if not (.Values.scheduler.featureGates).GenericWorkload }}
    - name: is-in-no-group
      expression: '!has(object.spec.schedulingGroup)'
    {{- end }}
    - name: needs-a-node
      # A mirror pod has its node too.
      expression: has(object.spec.schedulingGroup) || object.spec.?nodeName.orValue("") == ""
    - name: is-not-infrastructure
      expression: >-
        has(object.spec.schedulingGroup) || !(
        object.spec.?priorityClassName.orValue("") in ["system-cluster-critical", "system-node-critical"] ||
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "DaemonSet") ||
        request.namespace == {{ include "kerf.namespace" . | quote }} && object.metadata.?labels[?"app.kubernetes.io/name"].orValue("") == "kerf")
  # Only a policy that has matched runs again after a webhook, so what that may change is no condition.
  variables:
    # A gang needs one scheduler, so its members without devices go too.
    - name: isInGang
      expression: >-
        has(object.spec.schedulingGroup) ||
        ["scheduling.x-k8s.io/pod-group", "kueue.x-k8s.io/pod-group-name"].exists(key, object.metadata.?labels[?key].orValue("") != "") ||
        ["scheduling.k8s.io/group-name", "kueue.x-k8s.io/pod-group-name"].exists(key, object.metadata.?annotations[?key].orValue("") != "")
    - name: usesDevices
      # A limit has been copied to the requests by now.
      expression: >-
        size(object.spec.?resourceClaims.orValue([])) > 0 ||
        (object.spec.containers + object.spec.?initContainers.orValue([])).exists(container,
        container.?resources.?requests.orValue({}).exists(name,
        (name in {{ printf `[%q, "%[1]s.shared"]` (.Values.deviceClasses.extendedResourceName | default "") }} || name.startsWith("nvidia.com/mig-") || name.startsWith("deviceclass.resource.kubernetes.io/")) &&
        string(container.resources.requests[name]) != "0"))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.schedulerName == "default-scheduler" && (variables.isInGang || variables.usesDevices) ?
          [JSONPatch{op: "replace", path: "/spec/schedulerName", value: "kerf-scheduler"}] : []
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-scheduler
---
# A pod's scheduler cannot change, and the manifest of a routed pod still names the default one.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler-kept
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: undoes-the-routing
      expression: object.spec.schedulerName == "default-scheduler" && oldObject.spec.schedulerName == "kerf-scheduler"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "replace", path: "/spec/schedulerName", value: "kerf-scheduler"}]'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler-kept
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ include "kerf.fullname" . }}-scheduler-kept
{{- end }}
