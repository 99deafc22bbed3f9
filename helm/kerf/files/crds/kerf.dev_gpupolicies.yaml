---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpupolicies.kerf.dev
spec:
  group: kerf.dev
  names:
    categories:
    - kerf
    kind: GPUPolicy
    listKind: GPUPolicyList
    plural: gpupolicies
    singular: gpupolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.selectedGPUs
      name: Selected
      type: integer
    - jsonPath: .status.governedGPUs
      name: Governed
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.conditions[?(@.type=="Conflict")].status
      name: Conflict
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUPolicy says how a set of GPUs is offered. One policy governs each GPU: of
          those that select it, one that withholds it, or else the one of highest
          priority, or else the first by name.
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
            description: GPUPolicySpec selects GPUs and sets how they are offered.
            properties:
              bindingConditions:
                description: |-
                  BindingConditions binds a pod only once its partitions exist, and sends
                  it elsewhere if they cannot be carved. Such pods need the controller.
                type: boolean
              fixedLayout:
                description: |-
                  FixedLayout carves no partition but those of keepReady, so that no other
                  takes their room. They and the whole GPU get the attribute fixedLayout.
                type: boolean
              forms:
                description: Forms are those to offer. Without it, all are.
                items:
                  description: 'Form is a way in which a GPU can be claimed: a device''s
                    type attribute.'
                  enum:
                  - gpu
                  - mig
                  - shared
                  - mps
                  type: string
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              keepReady:
                description: |-
                  KeepReady lists partitions that each GPU keeps carved, held or not,
                  while no claim needs the room for something else.
                items:
                  description: ReadyPartitions is a number of partitions of one profile.
                  properties:
                    count:
                      format: int32
                      maximum: 8
                      minimum: 1
                      type: integer
                    profile:
                      description: ProfileName is the name of a MIG profile, such
                        as 1g.10gb or 1g.10gb+me.
                      maxLength: 32
                      pattern: ^[0-9]+g\.[0-9]+gb([-+][a-z.]+)?$
                      type: string
                  required:
                  - count
                  - profile
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - profile
                x-kubernetes-list-type: map
              memoryLimits:
                description: |-
                  MemoryLimits says what happens to a container that uses more GPU memory
                  than its share has. Enforce, the default, refuses the memory or stops the
                  container. Report only raises the Event and counts it.
                enum:
                - Enforce
                - Report
                type: string
              nodeSelector:
                description: NodeSelector selects nodes by their labels. Without it,
                  all are selected.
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
              onFault:
                description: |-
                  OnFault says what happens to the pods on a GPU that has failed. With Keep,
                  the default, they stay. Evict evicts those that a controller will recreate.
                enum:
                - Keep
                - Evict
                type: string
              priority:
                default: 0
                description: Priority decides between policies that select one GPU.
                  The highest wins.
                format: int32
                type: integer
              profiles:
                description: Profiles are the MIG profiles to offer. Without it, all
                  are.
                items:
                  description: ProfileName is the name of a MIG profile, such as 1g.10gb
                    or 1g.10gb+me.
                  maxLength: 32
                  pattern: ^[0-9]+g\.[0-9]+gb([-+][a-z.]+)?$
                  type: string
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              selectors:
                description: |-
                  Selectors must all be true of a GPU. They are a claim's selectors, and see
                  the GPU as its device of type "gpu", with its capacity "memory".
                items:
                  description: DeviceSelector must have exactly one field set.
                  properties:
                    cel:
                      description: CEL contains a CEL expression for selecting a device.
                      properties:
                        expression:
                          description: |-
                            Expression is a CEL expression which evaluates a single device. It
                            must evaluate to true when the device under consideration satisfies
                            the desired criteria, and false when it does not. Any other result
                            is an error and causes allocation of devices to abort.

                            The expression's input is an object named "device", which carries
                            the following properties:
                             - driver (string): the name of the driver which defines this device.
                             - attributes (map[string]object): the device's attributes, grouped by prefix
                               (e.g. device.attributes["dra.example.com"] evaluates to an object with all
                               of the attributes which were prefixed by "dra.example.com").
                             - capacity (map[string]object): the device's capacities, grouped by prefix.
                             - allowMultipleAllocations (bool): the allowMultipleAllocations property of the device
                               (v1.34+ with the DRAConsumableCapacity feature enabled).

                            Example: Consider a device with driver="dra.example.com", which exposes
                            two attributes named "model" and "ext.example.com/family" and which
                            exposes one capacity named "modules". This input to this expression
                            would have the following fields:

                                device.driver
                                device.attributes["dra.example.com"].model
                                device.attributes["ext.example.com"].family
                                device.capacity["dra.example.com"].modules

                            The device.driver field can be used to check for a specific driver,
                            either as a high-level precondition (i.e. you only want to consider
                            devices from this driver) or as part of a multi-clause expression
                            that is meant to consider devices from different drivers.

                            The value type of each attribute is defined by the device
                            definition, and users who write these expressions must consult the
                            documentation for their specific drivers. The value type of each
                            capacity is Quantity.

                            If an unknown prefix is used as a lookup in either device.attributes
                            or device.capacity, an empty map will be returned. Any reference to
                            an unknown field will cause an evaluation error and allocation to
                            abort.

                            A robust expression should check for the existence of attributes
                            before referencing them.

                            Common errors:
                            - "no such key": Use optional chaining (.? followed by orValue())
                              or guarding the check with has() for optional fields.
                              See CEL Optional Types for details:
                              https://pkg.go.dev/github.com/google/cel-go@v0.17.4/cel#OptionalTypes

                            For more CEL expression syntax and examples, see:
                            https://kubernetes.io/docs/reference/using-api/cel/

                            For ease of use, the cel.bind() function is enabled, and can be used
                            to simplify expressions that access multiple attributes with the
                            same domain. For example:

                                cel.bind(dra, device.attributes["dra.example.com"], dra.someBool && dra.anotherBool)

                            When the DRAListTypeAttributes feature gate is enabled,
                            the includes() helper is available and it can work for both scalar
                            and list-type attributes. It was introduced to support smooth migration
                            from scalar attributes to list-type attributes while keeping
                            CEL expressions simple. For example:

                                device.attributes["dra.example.com"].models.includes("some-model")

                            The length of the expression must be smaller or equal to 10 Ki. The
                            cost of evaluating it is also limited based on the estimated number
                            of logical steps.
                          type: string
                      required:
                      - expression
                      type: object
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              shares:
                description: |-
                  Shares is how many claims may share the GPU: 48 unless set, and never
                  more than that under MPS.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              withheld:
                description: Withheld offers the GPU to no new claim, whatever that
                  tolerates.
                type: boolean
            type: object
          status:
            description: GPUPolicyStatus says what a policy has come to.
            properties:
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
              governedGPUs:
                description: GovernedGPUs counts those for which no other policy wins.
                format: int32
                type: integer
              selectedGPUs:
                description: SelectedGPUs counts the GPUs that the policy selects.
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
