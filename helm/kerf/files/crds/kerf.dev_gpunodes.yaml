---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpunodes.kerf.dev
spec:
  group: kerf.dev
  names:
    categories:
    - kerf
    kind: GPUNode
    listKind: GPUNodeList
    plural: gpunodes
    singular: gpunode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Healthy")].status
      name: Healthy
      type: string
    - jsonPath: .status.summary.gpus
      name: GPUs
      type: integer
    - jsonPath: .status.summary.freeGPUs
      name: Free
      type: integer
    - jsonPath: .status.summary.partitions
      name: Partitions
      type: integer
    - jsonPath: .status.summary.claims
      name: Claims
      type: integer
    - jsonPath: .status.summary.products
      name: Products
      type: string
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUNode joins the controller to the plugin of the node with the same name.
          The plugin creates it and writes the status; the controller writes the spec.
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
            description: GPUNodeSpec is the controller's plan for a node.
            properties:
              allocations:
                description: |-
                  Allocations are the claims that have devices of this node, other than by
                  admin access. They are a hint, and may be stale.
                items:
                  description: Allocation is what the scheduler gave a claim on one
                    node.
                  properties:
                    allocatedAt:
                      description: AllocatedAt tells one allocation of a claim from
                        the next.
                      format: date-time
                      type: string
                    devices:
                      description: Devices are names from the node's ResourceSlices.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      type: string
                    namespace:
                      type: string
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  required:
                  - devices
                  - name
                  - namespace
                  - uid
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - uid
                x-kubernetes-list-type: map
              gpus:
                description: |-
                  GPUs has an entry for each GPU in the status, even one under no policy.
                  One that has vanished keeps its entry while it is among the failures.
                  In a cluster that has policies, a GPU without an entry is not offered.
                items:
                  description: GPUPlan is the policy that one GPU has come under.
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
                        description: 'Form is a way in which a GPU can be claimed:
                          a device''s type attribute.'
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
                        description: ReadyPartitions is a number of partitions of
                          one profile.
                        properties:
                          count:
                            format: int32
                            maximum: 8
                            minimum: 1
                            type: integer
                          profile:
                            description: ProfileName is the name of a MIG profile,
                              such as 1g.10gb or 1g.10gb+me.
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
                    onFault:
                      description: |-
                        OnFault says what happens to the pods on a GPU that has failed. With Keep,
                        the default, they stay. Evict evicts those that a controller will recreate.
                      enum:
                      - Keep
                      - Evict
                      type: string
                    policy:
                      description: Policy names the governing GPUPolicy, if there
                        is one.
                      type: string
                    profiles:
                      description: Profiles are the MIG profiles to offer. Without
                        it, all are.
                      items:
                        description: ProfileName is the name of a MIG profile, such
                          as 1g.10gb or 1g.10gb+me.
                        maxLength: 32
                        pattern: ^[0-9]+g\.[0-9]+gb([-+][a-z.]+)?$
                        type: string
                      maxItems: 32
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    shares:
                      description: |-
                        Shares is how many claims may share the GPU: 48 unless set, and never
                        more than that under MPS.
                      format: int32
                      maximum: 1000
                      minimum: 1
                      type: integer
                    uuid:
                      type: string
                    withheld:
                      description: Withheld offers the GPU to no new claim, whatever
                        that tolerates.
                      type: boolean
                  required:
                  - uuid
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - uuid
                x-kubernetes-list-type: map
            type: object
          status:
            description: GPUNodeStatus is what the plugin sees.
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
              failures:
                description: |-
                  Failures are the faults that stop running work and do not pass by
                  themselves. They include GPUs that claims hold and the driver no longer shows.
                items:
                  description: GPUFailure is one fault of a GPU, with the claims that
                    it reaches.
                  properties:
                    holders:
                      description: Holders leave out monitors and admin access.
                      items:
                        description: Holder is a claim with one of its devices.
                        properties:
                          adminAccess:
                            type: boolean
                          device:
                            type: string
                          name:
                            type: string
                          namespace:
                            type: string
                          uid:
                            description: |-
                              UID is a type that holds unique ID values, including UUIDs.  Because we
                              don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                              intent and helps make sure that UIDs and names do not get conflated.
                            type: string
                        required:
                        - device
                        - name
                        - namespace
                        - uid
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    message:
                      type: string
                    taintKey:
                      description: TaintKey and TaintValue are those of the fault's
                        taint.
                      type: string
                    taintValue:
                      type: string
                    uuid:
                      type: string
                  required:
                  - message
                  - taintKey
                  - uuid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              gpus:
                items:
                  description: GPUStatus is one GPU as it stands.
                  properties:
                    attributes:
                      additionalProperties:
                        description: DeviceAttribute must have exactly one field set.
                        properties:
                          bool:
                            description: BoolValue is a true/false value.
                            type: boolean
                          bools:
                            description: BoolValues is a non-empty list of true/false
                              values.
                            items:
                              type: boolean
                            type: array
                            x-kubernetes-list-type: atomic
                          int:
                            description: IntValue is a number.
                            format: int64
                            type: integer
                          ints:
                            description: |-
                              IntValues is a non-empty list of numbers.

                              This is an alpha field and requires enabling the DRAListTypeAttributes feature gate.
                            items:
                              format: int64
                              type: integer
                            type: array
                            x-kubernetes-list-type: atomic
                          string:
                            description: StringValue is a string. Must not be longer
                              than 64 characters.
                            type: string
                          strings:
                            description: |-
                              StringValues is a non-empty list of strings.
                              Each string must not be longer than 64 characters.

                              This is an alpha field and requires enabling the DRAListTypeAttributes feature gate.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          version:
                            description: |-
                              VersionValue is a semantic version according to semver.org spec 2.0.0.
                              Must not be longer than 64 characters.
                            type: string
                          versions:
                            description: |-
                              VersionValues is a non-empty list of semantic versions according to semver.org spec 2.0.0.
                              Each version string must not be longer than 64 characters.

                              This is an alpha field and requires enabling the DRAListTypeAttributes feature gate.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      description: |-
                        Attributes and Memory are those of that device, whether or not it is
                        published. Policies select by them.
                      type: object
                      x-kubernetes-map-type: atomic
                    drained:
                      description: Drained says that kerf drain has taken the GPU
                        out.
                      type: boolean
                    holders:
                      description: Holders are the prepared claims.
                      items:
                        description: Holder is a claim with one of its devices.
                        properties:
                          adminAccess:
                            type: boolean
                          device:
                            type: string
                          name:
                            type: string
                          namespace:
                            type: string
                          uid:
                            description: |-
                              UID is a type that holds unique ID values, including UUIDs.  Because we
                              don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                              intent and helps make sure that UIDs and names do not get conflated.
                            type: string
                        required:
                        - device
                        - name
                        - namespace
                        - uid
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    memory:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    migEnabled:
                      type: boolean
                    name:
                      description: Name is that of the GPU's device of type "gpu".
                      type: string
                    partitions:
                      items:
                        description: |-
                          PartitionStatus is a MIG partition that exists. It is also the data that the
                          plugin puts into a claim's status.devices.
                        properties:
                          foreign:
                            description: Foreign marks a partition that Kerf did not
                              make.
                            type: boolean
                          placementSize:
                            format: int32
                            type: integer
                          placementStart:
                            format: int32
                            type: integer
                          profile:
                            type: string
                          uuid:
                            description: UUID is the MIG UUID. It is empty unless
                              there is exactly one compute instance.
                            type: string
                        required:
                        - placementSize
                        - placementStart
                        - profile
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    problems:
                      description: Problems say what is wrong with the GPU, or with
                        its plan.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    profiles:
                      description: Profiles are the MIG profiles that Kerf can carve
                        on it.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    uuid:
                      type: string
                  required:
                  - attributes
                  - memory
                  - migEnabled
                  - name
                  - uuid
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - uuid
                x-kubernetes-list-type: map
              notices:
                description: |-
                  Notices are all that the plugin has to tell an operator now. It also
                  raises each as an Event.
                items:
                  description: Notice is something that is wrong with a node, or that
                    limits it.
                  properties:
                    message:
                      type: string
                    reason:
                      description: Reason is that of the Event, as in DevicePluginFound.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              plugin:
                description: PluginStatus is the plugin's version, and what it has
                  found on its node.
                properties:
                  cdiEnabled:
                    description: CDIEnabled is absent unless the container runtime
                      says.
                    type: boolean
                  cdiSpecDirs:
                    description: CDISpecDirs are where the container runtime says
                      that it reads CDI specs.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  certificate:
                    description: Certificate is the one with which the plugin serves
                      metrics and usage, in PEM.
                    maxLength: 4096
                    type: string
                  driverRoot:
                    description: DriverRoot is the path on the node under which the
                      NVIDIA driver is.
                    type: string
                  version:
                    type: string
                type: object
              summary:
                description: Summary counts what a node has.
                properties:
                  claims:
                    format: int32
                    type: integer
                  freeGPUs:
                    description: FreeGPUs counts those that are on offer and have
                      no holder.
                    format: int32
                    type: integer
                  gpus:
                    format: int32
                    type: integer
                  partitions:
                    format: int32
                    type: integer
                  products:
                    description: Products reads like "4x NVIDIA A30, 2x NVIDIA L4".
                    type: string
                required:
                - claims
                - freeGPUs
                - gpus
                - partitions
                type: object
              unservable:
                description: |-
                  Unservable are the claims that the node has failed to prepare, and that
                  the scheduler would not give the same devices again. The controller evicts
                  their pods.
                items:
                  description: UnservableClaim is a claim with the error of its last
                    Prepare.
                  properties:
                    message:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  required:
                  - message
                  - name
                  - namespace
                  - uid
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - uid
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
