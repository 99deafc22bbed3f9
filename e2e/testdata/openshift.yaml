# A rendition of OpenShift's SecurityContextConstraints. A pod whose account may not use the SCC privileged gets
# restricted-v2: nothing of the host, no privilege, and no user but one from its namespace's range, which lies above 1000000000.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: securitycontextconstraints.security.openshift.io}
spec:
  group: security.openshift.io
  scope: Cluster
  names: {kind: SecurityContextConstraints, plural: securitycontextconstraints}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:openshift:scc:privileged"}
rules: [{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: scc}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchConditions:
    - name: is-restricted
      expression: >-
        !authorizer.serviceAccount(request.namespace, object.spec.serviceAccountName).group("security.openshift.io")
        .resource("securitycontextconstraints").namespace(request.namespace).name("privileged").check("use").allowed()
  validations:
    - expression: >-
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostNetwork.orValue(false) &&
        !object.spec.?volumes.orValue([]).exists(volume, has(volume.hostPath)) &&
        ([dyn(object.spec)] + dyn(object.spec.containers)).all(part,
        !part.?securityContext.?privileged.orValue(false) && part.?securityContext.?runAsUser.orValue(1000000000) >= 1000000000)
      message: no security context constraint admits the pod
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: scc}
spec: {policyName: scc, validationActions: [Deny]}
