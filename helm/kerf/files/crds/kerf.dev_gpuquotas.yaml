---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpuquotas.kerf.dev
spec:
  group: kerf.dev
  names:
    categories:
    - kerf
    kind: GPUQuota
    listKind: GPUQuotaList
    plural: gpuquotas
    singular: gpuquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.limit
      name: Limit
      type: number
    - jsonPath: .spec.guaranteed
      name: Guaranteed
      type: number
    - jsonPath: .status.used
      name: Used
      type: number
    - jsonPath: .status.borrowed
      name: Borrowed
      type: number
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.namespaces
      name: Namespaces
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUQuota limits the GPUs that a set of namespaces holds together. A whole GPU
          counts 1, and a partition or share the mean of its parts of the compute and
          the memory. A claim must fit every quota that selects its namespace.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: GPUQuotaSpec selects a team's namespaces and sets its amounts.
            properties:
              guaranteed:
                description: |-
                  Guaranteed is the team's own part, which kerf-scheduler takes back for it
                  from teams that hold more than theirs. Without it, the team neither takes
                  GPUs back nor has to give any.
                minimum: 0
                type: number
              limit:
                description: Limit is the most GPUs that they may hold, such as 4
                  or 0.5.
                minimum: 0
                type: number
              models:
                description: Models are further limits, each on the GPUs of one model.
                items:
                  description: ModelLimit is a limit on one model of GPU.
                  properties:
                    limit:
                      description: Limit is in GPUs.
                      minimum: 0
                      type: number
                    name:
                      description: 'Name is words of the productName, in any case:
                        H100, or A100 80GB.'
                      maxLength: 64
                      pattern: '[A-Za-z0-9]'
                      type: string
                  required:
                  - limit
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              namespaceSelector:
                description: NamespaceSelector selects namespaces by their labels.
                  An empty one selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
            required:
            - limit
            - namespaceSelector
            type: object
            x-kubernetes-validations:
            - message: guaranteed is above limit; raise the limit, or lower the guarantee
              rule: '!has(self.guaranteed) || double(self.guaranteed) <= double(self.limit)'
          status:
            description: GPUQuotaStatus is a team's account, which the controller
              derives from its claims.
            properties:
              admitted:
                description: Admitted are allocations that were let in a moment ago,
                  and are not counted as used yet.
                items:
                  description: AdmittedClaim is a claim whose allocation the API server
                    may be writing.
                  properties:
                    at:
                      format: date-time
                      type: string
                    models:
                      items:
                        description: ModelUsage is an amount of one model of GPU.
                        properties:
                          gpus:
                            type: number
                          model:
                            description: Model is a productName. It is empty for a
                              device that is no longer published.
                            type: string
                        required:
                        - gpus
                        - model
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      type: string
                    namespace:
                      type: string
                    resourceVersion:
                      description: ResourceVersion is the claim's before the allocation.
                      type: string
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  required:
                  - at
                  - models
                  - name
                  - namespace
                  - resourceVersion
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              borrowed:
                description: Borrowed is the part of that above the guarantee.
                type: number
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              models:
                description: Models divides what is used by productName.
                items:
                  description: ModelUsage is an amount of one model of GPU.
                  properties:
                    gpus:
                      type: number
                    model:
                      description: Model is a productName. It is empty for a device
                        that is no longer published.
                      type: string
                  required:
                  - gpus
                  - model
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              namespaces:
                description: Namespaces counts those that the quota selects.
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is that of the spec by which the claims
                  were counted.
                format: int64
                type: integer
              used:
                description: Used is the GPUs that their claims hold.
                type: number
              waiting:
                description: Waiting counts the pods that wait for room in this quota.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
