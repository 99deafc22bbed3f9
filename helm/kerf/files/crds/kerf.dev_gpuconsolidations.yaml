---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpuconsolidations.kerf.dev
spec:
  group: kerf.dev
  names:
    categories:
    - kerf
    kind: GPUConsolidation
    listKind: GPUConsolidationList
    plural: gpuconsolidations
    singular: gpuconsolidation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.summary.nodesInUse
      name: In-Use
      type: integer
    - jsonPath: .status.summary.nodesToEmpty
      name: To-Empty
      type: integer
    - jsonPath: .status.summary.placementsToOpen
      name: To-Open
      type: integer
    - jsonPath: .status.summary.moves
      name: Moves
      type: integer
    - jsonPath: .status.summary.gainGPUHours
      name: GPU-Hours
      type: string
    - jsonPath: .status.summary.idleClaims
      name: Idle-Claims
      type: integer
    - jsonPath: .status.inProgress.fenced
      name: Fenced
      type: string
    - jsonPath: .status.halted.pod
      name: Halted-By
      type: string
    - jsonPath: .status.plannedAt
      name: Planned
      type: date
    - jsonPath: .status.error
      name: Error
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUConsolidation says which moves of pods would win GPUs back, and which the
          controller has made. The controller keeps one, named "cluster".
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
          status:
            description: GPUConsolidationStatus is the latest plan, and the record
              of moves.
            properties:
              emptying:
                description: |-
                  Emptying is the node on which a step has left pods for further steps. Those come first, and
                  kerf-scheduler puts a new pod there only if it fits on no other node in use.
                type: string
              error:
                description: Error is why the last round failed. The rest may then
                  be out of date.
                type: string
              halted:
                description: |-
                  Halted is the move after which a workload was not ready. No step is taken
                  until it is ready again, or this field is removed.
                properties:
                  at:
                    format: date-time
                    type: string
                  booking:
                    description: Booking is dropped when the move ends.
                    properties:
                      devices:
                        items:
                          description: BookedDevice is a device of the planned node.
                          properties:
                            name:
                              type: string
                            share:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                              description: Share is what is booked of a device that
                                claims share.
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      priority:
                        description: Priority is the pod's. One with a higher may
                          take the place.
                        format: int32
                        type: integer
                      vacated:
                        description: Vacated are the evicted pod's devices. If the
                          place has gone, the replacement gets none less capable.
                        items:
                          type: string
                        type: array
                    required:
                    - devices
                    - priority
                    - vacated
                    type: object
                  for:
                    description: For is as in the step.
                    type: string
                  from:
                    type: string
                  message:
                    description: Message says what went wrong.
                    type: string
                  outcome:
                    description: |-
                      Outcome is InProgress, Replaced or Abandoned; or Missed, NotReady or TimedOut, which are failures.
                      It is Waiting until the pod's turn has come.
                    type: string
                  owner:
                    description: Owner is that controller's kind/name.
                    type: string
                  ownerUID:
                    description: OwnerUID is that of the pod's controller.
                    type: string
                  plannedTo:
                    description: PlannedTo is the node that the plan gave the replacement.
                    type: string
                  pod:
                    description: Pod is a namespace/name.
                    type: string
                  podUID:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                  to:
                    description: To is where the replacement was bound.
                    type: string
                required:
                - at
                - from
                - outcome
                - ownerUID
                - pod
                - podUID
                type: object
              idleClaims:
                description: IdleClaims are the 100 held claims that have done no
                  work for longest.
                items:
                  description: IdleClaim holds devices and does no work on any of
                    them.
                  properties:
                    idleSince:
                      format: date-time
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    node:
                      type: string
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  required:
                  - idleSince
                  - name
                  - namespace
                  - node
                  - uid
                  type: object
                type: array
              inProgress:
                description: InProgress is the step whose replacements are not ready
                  yet.
                properties:
                  boundBy:
                    description: |-
                      BoundBy is when the fence and the bookings end at the latest.
                      While a move is Waiting, they last until ReadyBy. Each turn sets both anew.
                    format: date-time
                    type: string
                  costGPUHours:
                    anyOf:
                    - type: integer
                    - type: string
                    description: CostGPUHours is what the cold starts lose.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  fenced:
                    description: Fenced is the node, for as long as its fence stands.
                    type: string
                  for:
                    description: For is the namespace/name of the pod that a placement
                      is opened for. For a gang it is "gang namespace/name".
                    type: string
                  frees:
                    description: Frees is the node that can be emptied once MakeRoom
                      has made room for its pods.
                    type: string
                  gainGPUHours:
                    anyOf:
                    - type: integer
                    - type: string
                    description: GainGPUHours is what the step wins in an hour, with
                      GPUs weighed by their price.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  goal:
                    description: Goal is EmptyNode, OpenPlacement or MakeRoom.
                    type: string
                  laterMoves:
                    description: LaterMoves counts the pods that further steps must
                      move to empty the node, or off any node for a gang. The gain
                      and the cost include them.
                    format: int32
                    type: integer
                  moves:
                    items:
                      description: PlannedMove is one eviction.
                      properties:
                        pod:
                          description: Pod is a namespace/name.
                          type: string
                        to:
                          description: To is the node that the replacement is to get.
                          type: string
                      required:
                      - pod
                      - to
                      type: object
                    type: array
                  node:
                    type: string
                  readyBy:
                    description: ReadyBy is when a replacement that is not ready has
                      failed.
                    format: date-time
                    type: string
                  startedAt:
                    format: date-time
                    type: string
                required:
                - costGPUHours
                - gainGPUHours
                - goal
                - moves
                - node
                - startedAt
                type: object
              interval:
                description: Interval is the time between plans, by which one may
                  lag behind the cluster.
                type: string
              mode:
                description: ConsolidationMode says how far the controller goes.
                type: string
              partial:
                description: Partial says that the search stopped at its bound on
                  work.
                type: boolean
              passedOver:
                description: PassedOver are the best five steps that there was room
                  for, but that a rule forbade.
                items:
                  description: PassedOverStep is a step that is not taken.
                  properties:
                    budget:
                      description: Budget is the namespace/name of the PodDisruptionBudget,
                        if that is the reason.
                      type: string
                    costGPUHours:
                      anyOf:
                      - type: integer
                      - type: string
                      description: CostGPUHours is what the cold starts lose.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    for:
                      description: For is the namespace/name of the pod that a placement
                        is opened for. For a gang it is "gang namespace/name".
                      type: string
                    frees:
                      description: Frees is the node that can be emptied once MakeRoom
                        has made room for its pods.
                      type: string
                    gainGPUHours:
                      anyOf:
                      - type: integer
                      - type: string
                      description: GainGPUHours is what the step wins in an hour,
                        with GPUs weighed by their price.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    goal:
                      description: Goal is EmptyNode, OpenPlacement or MakeRoom.
                      type: string
                    laterMoves:
                      description: LaterMoves counts the pods that further steps must
                        move to empty the node, or off any node for a gang. The gain
                        and the cost include them.
                      format: int32
                      type: integer
                    moves:
                      items:
                        description: PlannedMove is one eviction.
                        properties:
                          pod:
                            description: Pod is a namespace/name.
                            type: string
                          to:
                            description: To is the node that the replacement is to
                              get.
                            type: string
                        required:
                        - pod
                        - to
                        type: object
                      type: array
                    node:
                      type: string
                    reason:
                      description: Reason is DisruptionBudget, NotWorthColdStart,
                        NeededSoon, TooManyMoves or MoveLimit.
                      type: string
                  required:
                  - costGPUHours
                  - gainGPUHours
                  - goal
                  - moves
                  - node
                  - reason
                  type: object
                type: array
              plannedAt:
                description: |-
                  PlannedAt is when the plan was made. It is rewritten with any other change,
                  and every ten minutes while the plan stays the same.
                format: date-time
                type: string
              recentMoves:
                description: |-
                  RecentMoves are the last day's and all failed ones, oldest first. The hourly limit, the cooldown and the ban on
                  repeating a failed move rest on them.
                items:
                  description: RecentMove is an eviction. It is recorded before it
                    is made.
                  properties:
                    at:
                      format: date-time
                      type: string
                    booking:
                      description: Booking is dropped when the move ends.
                      properties:
                        devices:
                          items:
                            description: BookedDevice is a device of the planned node.
                            properties:
                              name:
                                type: string
                              share:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: Share is what is booked of a device that
                                  claims share.
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        priority:
                          description: Priority is the pod's. One with a higher may
                            take the place.
                          format: int32
                          type: integer
                        vacated:
                          description: Vacated are the evicted pod's devices. If the
                            place has gone, the replacement gets none less capable.
                          items:
                            type: string
                          type: array
                      required:
                      - devices
                      - priority
                      - vacated
                      type: object
                    for:
                      description: For is as in the step.
                      type: string
                    from:
                      type: string
                    message:
                      description: Message says what went wrong.
                      type: string
                    outcome:
                      description: |-
                        Outcome is InProgress, Replaced or Abandoned; or Missed, NotReady or TimedOut, which are failures.
                        It is Waiting until the pod's turn has come.
                      type: string
                    owner:
                      description: Owner is that controller's kind/name.
                      type: string
                    ownerUID:
                      description: OwnerUID is that of the pod's controller.
                      type: string
                    plannedTo:
                      description: PlannedTo is the node that the plan gave the replacement.
                      type: string
                    pod:
                      description: Pod is a namespace/name.
                      type: string
                    podUID:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    to:
                      description: To is where the replacement was bound.
                      type: string
                  required:
                  - at
                  - from
                  - outcome
                  - ownerUID
                  - pod
                  - podUID
                  type: object
                type: array
              staleAt:
                description: |-
                  StaleAt is when PlannedAt will have been rewritten, unless the controller is
                  down, fails or follows a step.
                format: date-time
                type: string
              steps:
                description: Steps are the best eight at most, best first.
                items:
                  description: ConsolidationStep is moves off one node that are of
                    use only together.
                  properties:
                    costGPUHours:
                      anyOf:
                      - type: integer
                      - type: string
                      description: CostGPUHours is what the cold starts lose.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    for:
                      description: For is the namespace/name of the pod that a placement
                        is opened for. For a gang it is "gang namespace/name".
                      type: string
                    frees:
                      description: Frees is the node that can be emptied once MakeRoom
                        has made room for its pods.
                      type: string
                    gainGPUHours:
                      anyOf:
                      - type: integer
                      - type: string
                      description: GainGPUHours is what the step wins in an hour,
                        with GPUs weighed by their price.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    goal:
                      description: Goal is EmptyNode, OpenPlacement or MakeRoom.
                      type: string
                    laterMoves:
                      description: LaterMoves counts the pods that further steps must
                        move to empty the node, or off any node for a gang. The gain
                        and the cost include them.
                      format: int32
                      type: integer
                    moves:
                      items:
                        description: PlannedMove is one eviction.
                        properties:
                          pod:
                            description: Pod is a namespace/name.
                            type: string
                          to:
                            description: To is the node that the replacement is to
                              get.
                            type: string
                        required:
                        - pod
                        - to
                        type: object
                      type: array
                    node:
                      type: string
                  required:
                  - costGPUHours
                  - gainGPUHours
                  - goal
                  - moves
                  - node
                  type: object
                type: array
              stuck:
                description: Stuck names, for the first 20 nodes whose pods are all
                  movable but that cannot be emptied, a pod that has nowhere to go.
                items:
                  description: StuckPod is a movable pod that has nowhere to go.
                  properties:
                    message:
                      description: Message says that in words, which for SchedulerRefuses
                        are the filters' own.
                      type: string
                    node:
                      type: string
                    pod:
                      description: Pod is a namespace/name.
                      type: string
                    reason:
                      description: |-
                        Reason is what stops it on the node where it gets furthest: NoNodeSuits, NoCapableDevice, NoGPURoom, NoCPUOrMemory,
                        NoOtherResource, NoPodSlot, RecentlyLeft, RoomPromised, NotWithOthers or SchedulerRefuses.
                      type: string
                  required:
                  - message
                  - node
                  - pod
                  - reason
                  type: object
                type: array
              summary:
                description: ConsolidationSummary adds up the steps.
                properties:
                  gainGPUHours:
                    anyOf:
                    - type: integer
                    - type: string
                    description: GainGPUHours is what the steps gain, before their
                      cost.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  idleClaims:
                    description: IdleClaims counts those that are not listed, too.
                    format: int32
                    type: integer
                  moves:
                    format: int32
                    type: integer
                  nodesInUse:
                    description: NodesInUse have a claim on some GPU.
                    format: int32
                    type: integer
                  nodesToEmpty:
                    format: int32
                    type: integer
                  placementsToOpen:
                    format: int32
                    type: integer
                required:
                - gainGPUHours
                - idleClaims
                - moves
                - nodesInUse
                - nodesToEmpty
                - placementsToOpen
                type: object
              unmovable:
                description: Unmovable counts the GPU pods that must stay, by reason.
                items:
                  description: UnmovablePods are the pods that stay for one reason.
                  properties:
                    count:
                      format: int32
                      type: integer
                    examples:
                      description: Examples are the first three, as namespace/name.
                      items:
                        type: string
                      type: array
                    reason:
                      type: string
                  required:
                  - count
                  - examples
                  - reason
                  type: object
                type: array
              warnings:
                description: |-
                  Warnings are the first ten of: a halt, prices and cold starts that cannot be
                  read, why replacements would not start, and why nothing is moved for a gang.
                items:
                  type: string
                type: array
            required:
            - mode
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
