---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpunodepools.kerf.dev
spec:
  group: kerf.dev
  names:
    categories:
    - kerf
    kind: GPUNodePool
    listKind: GPUNodePoolList
    plural: gpunodepools
    singular: gpunodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.autoscaler
      name: Autoscaler
      type: string
    - jsonPath: .status.products
      name: GPUs
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.requested
      name: Requested
      type: integer
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUNodePool describes like GPU nodes that a node autoscaler can add. The controller
          works out how many the pending pods need, and has the autoscaler launch those.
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
            description: GPUNodePoolSpec chooses the nodes, and says what they have
              until one has been seen.
            properties:
              allocatable:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  Allocatable is what one node has for pods. CPU, memory or storage that is left out
                  counts as enough, and any other resource as absent.
                type: object
              autoscaler:
                description: Autoscaler is the one that manages the nodes.
                enum:
                - Karpenter
                - ClusterAutoscaler
                type: string
              gpus:
                description: GPUs are those of one node. They may be left out if the
                  pool has a node.
                properties:
                  count:
                    format: int32
                    maximum: 32
                    minimum: 1
                    type: integer
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Memory is that of one GPU, for a board that Kerf
                      does not know.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  mig:
                    description: |-
                      MIG says that the nodes start with MIG on. An A100 or A30 then offers only
                      partitions, and otherwise none.
                    type: boolean
                  model:
                    description: Model is a board that Kerf knows, such as H100-80GB
                      or L4, or with Memory any productName.
                    maxLength: 64
                    minLength: 1
                    type: string
                required:
                - count
                - model
                type: object
              labels:
                additionalProperties:
                  type: string
                description: Labels are those that the nodes have besides, and that
                  pods select.
                maxProperties: 64
                type: object
              launchTimeout:
                default: 15m
                description: LaunchTimeout is how long a requested node may take to
                  offer its GPUs.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: write a time of at least 10s, such as 15m
                  rule: self.matches('^([0-9]{1,4}[hms])+$') && duration(self) >=
                    duration('10s')
              maxNodes:
                description: MaxNodes is the size beyond which no node is requested.
                format: int32
                minimum: 0
                type: integer
              nodeSelector:
                additionalProperties:
                  type: string
                description: |-
                  NodeSelector has the labels by which the autoscaler picks these nodes. They must
                  fix the GPUs, as a node group or an instance type does.
                maxProperties: 16
                minProperties: 1
                type: object
              price:
                description: |-
                  Price is that of one node, in any unit that all pools share. Without it, a
                  node is priced by its GPUs' memory, at the mean of the pools that have a price.
                minimum: 0
                type: number
              taints:
                description: Taints are those that the nodes keep.
                items:
                  description: |-
                    The node this Taint is attached to has the "effect" on
                    any pod that does not tolerate the Taint.
                  properties:
                    effect:
                      description: |-
                        Required. The effect of the taint on pods
                        that do not tolerate the taint.
                        Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: TimeAdded represents the time at which the taint
                        was added.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              zones:
                description: Zones are those in which the autoscaler can launch a
                  node.
                items:
                  pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
            required:
            - autoscaler
            - nodeSelector
            type: object
          status:
            description: GPUNodePoolStatus says what the pool has, and what is on
              its way.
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
              lastFailure:
                description: LastFailure is the last launch that was refused or took
                  too long.
                properties:
                  at:
                    format: date-time
                    type: string
                  message:
                    type: string
                  zones:
                    description: Zones is set if the request was for these alone.
                      Only they are then set aside.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - at
                - message
                type: object
              nodes:
                description: Nodes counts those that match the selector.
                format: int32
                type: integer
              pods:
                description: Pods counts those that wait for the requested nodes.
                format: int32
                type: integer
              products:
                description: Products are the GPUs of one node, as in "8x NVIDIA H200".
                type: string
              requested:
                description: Requested counts the nodes that have been asked for,
                  and offer no GPUs yet.
                format: int32
                type: integer
              seen:
                description: |-
                  Seen is what the newest node had. It counts above the spec, until
                  the spec names other nodes or other gpus.
                properties:
                  allocatable:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: Allocatable is the node's, less what its DaemonSets
                      request.
                    type: object
                  declared:
                    description: Declared is the spec's gpus at that time.
                    properties:
                      count:
                        format: int32
                        maximum: 32
                        minimum: 1
                        type: integer
                      memory:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Memory is that of one GPU, for a board that Kerf
                          does not know.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      mig:
                        description: |-
                          MIG says that the nodes start with MIG on. An A100 or A30 then offers only
                          partitions, and otherwise none.
                        type: boolean
                      model:
                        description: Model is a board that Kerf knows, such as H100-80GB
                          or L4, or with Memory any productName.
                        maxLength: 64
                        minLength: 1
                        type: string
                    required:
                    - count
                    - model
                    type: object
                  gpus:
                    items:
                      description: SeenGPUs are GPUs of a node that differ only in
                        their identity. The fields are their devices' attributes.
                      properties:
                        addressingMode:
                          type: string
                        architecture:
                          type: string
                        brand:
                          type: string
                        counters:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: Counters are the engines that the partitions
                            share.
                          type: object
                        cudaComputeCapability:
                          type: string
                        cudaDriverVersion:
                          type: string
                        driverVersion:
                          type: string
                        memory:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        migSupport:
                          type: string
                        mpsSupport:
                          type: string
                        nvlinkGroups:
                          description: NVLinkGroups has an entry for each GPU. Those
                            with one number are joined.
                          items:
                            format: int32
                            type: integer
                          type: array
                          x-kubernetes-list-type: atomic
                        productName:
                          type: string
                        profiles:
                          items:
                            description: SeenProfile is a MIG profile, as its devices
                              show it.
                            properties:
                              capacity:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: ResourceList is a set of (resource name,
                                  quantity) pairs.
                                type: object
                              computeSlices:
                                format: int32
                                type: integer
                              maxInstances:
                                description: MaxInstances is set if there are fewer
                                  than places.
                                format: int32
                                type: integer
                              name:
                                type: string
                              placementSize:
                                format: int32
                                type: integer
                              placementStarts:
                                items:
                                  format: int32
                                  type: integer
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - capacity
                            - computeSlices
                            - name
                            - placementSize
                            - placementStarts
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        timeSlicing:
                          type: boolean
                      required:
                      - addressingMode
                      - architecture
                      - brand
                      - cudaComputeCapability
                      - cudaDriverVersion
                      - driverVersion
                      - memory
                      - migSupport
                      - mpsSupport
                      - nvlinkGroups
                      - productName
                      - timeSlicing
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are those that all of the pool's nodes had.
                    type: object
                  name:
                    type: string
                  taints:
                    items:
                      description: |-
                        The node this Taint is attached to has the "effect" on
                        any pod that does not tolerate the Taint.
                      properties:
                        effect:
                          description: |-
                            Required. The effect of the taint on pods
                            that do not tolerate the taint.
                            Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: Required. The taint key to be applied to a
                            node.
                          type: string
                        timeAdded:
                          description: TimeAdded represents the time at which the
                            taint was added.
                          format: date-time
                          type: string
                        value:
                          description: The taint value corresponding to the taint
                            key.
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  zones:
                    description: Zones are all those in which the pool has had a node.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - gpus
                - name
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name becomes a label; keep it to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
