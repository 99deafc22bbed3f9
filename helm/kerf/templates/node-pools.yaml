{{- if .Values.controller.enabled }}
{{- $name := print (include "kerf.fullname" .) "-node-pools" }}
{{- $namespace := include "kerf.namespace" . }}
{{- $account := print (include "kerf.fullname" .) "-controller" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [gpunodepools]
    verbs: [list, watch]
  - apiGroups: [kerf.dev]
    resources: [gpunodepools/status]
    verbs: [update]
  # To tell whether a node would help a pod.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  # The policy below confines this.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
rules:
  # The stand-ins, and the autoscalers' answers to them.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To tell which pods of kerf-mps are outdated, and so to be deleted too.
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [{{ include "kerf.fullname" . }}-mps]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $namespace }}}
---
{{- /* A pod in this namespace may be privileged, and may name the plugin's account. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE, DELETE]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ $namespace }}:{{ $account }}" && !request.?dryRun.orValue(false)
    - name: is-a-node-or-at-home
      expression: request.resource.resource == "nodes" || request.namespace == {{ quote $namespace }}
  variables:
    - name: before
      expression: dyn(oldObject).metadata
    - name: after
      expression: dyn(object).metadata
    - name: spec
      expression: dyn(object).spec
  validations:
    - expression: >-
        request.resource.resource != "nodes" ||
        variables.spec == dyn(oldObject).spec && variables.before.?finalizers == variables.after.?finalizers &&
        variables.before.?ownerReferences == variables.after.?ownerReferences &&
        [variables.before, variables.after].all(side,
          side.?labels.orValue({}).all(key, key == "kerf.dev/in-service" || variables.before.?labels[?key] == variables.after.?labels[?key]) &&
          side.?annotations.orValue({}).all(key, key in ["kerf.dev/holds-claims", "cluster-autoscaler.kubernetes.io/scale-down-disabled"] ||
            variables.before.?annotations[?key] == variables.after.?annotations[?key]))
      message: the controller may change only the marks of node pools on a node
      reason: Forbidden
    - expression: >-
        request.resource.resource != "pods" ||
        (request.operation == "CREATE" ? variables.after : variables.before).?labels[?"kerf.dev/node-pool"].hasValue() ||
        request.operation == "DELETE" && variables.before.?ownerReferences.orValue([]).exists(owner,
          owner.kind == "DaemonSet" && owner.name == "{{ include "kerf.fullname" . }}-mps")
      message: the controller may create only stand-ins, and delete only stand-ins and the pods of kerf-mps
      reason: Forbidden
    - expression: >-
        request.operation != "CREATE" ||
        variables.spec.serviceAccountName == "default" && !variables.spec.?automountServiceAccountToken.orValue(true) &&
        !variables.spec.?hostNetwork.orValue(false) && !variables.spec.?hostPID.orValue(false) && !variables.spec.?hostIPC.orValue(false) &&
        !has(variables.spec.volumes) && !has(variables.spec.initContainers) && !has(variables.spec.resourceClaims) &&
        variables.spec.containers.all(c,
          c.?command.orValue([]) == ["kerf-controller", "stand-in"] && !has(c.args) && !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom)) &&
          !c.securityContext.?allowPrivilegeEscalation.orValue(true) && !c.securityContext.?capabilities.?add.hasValue())
      message: a stand-in has no privilege, volume, secret or account
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
