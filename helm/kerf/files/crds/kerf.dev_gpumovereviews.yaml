---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpumovereviews.kerf.dev
spec:
  group: kerf.dev
  names:
    kind: GPUMoveReview
    listKind: GPUMoveReviewList
    plural: gpumovereviews
    singular: gpumovereview
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUMoveReview is where the controller asks kerf-scheduler whether the replacements of
          pods would pass its filters. There is one, named "cluster", and only those two write it.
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
            description: GPUMoveReviewSpec has the controller's questions.
            properties:
              interval:
                description: Interval is how often the scheduler checks that its answers
                  still hold.
                type: string
              nodes:
                description: Nodes are those to which a pod might be moved.
                items:
                  type: string
                type: array
              trials:
                description: Trials are the planned steps, and the steps that were
                  refused before.
                items:
                  description: Trial is moves that are tried in order. No trial sees
                    another's moves.
                  properties:
                    askedAt:
                      format: date-time
                      type: string
                    id:
                      description: ID changes with the moves.
                      type: string
                    moves:
                      items:
                        description: TrialMove puts a pod's replacement, or a pending
                          pod, on a node.
                        properties:
                          pod:
                            description: Pod is a namespace/name.
                            type: string
                          replacement:
                            description: Replacement has what filters read of the
                              previewed pod. Without it, the replacement is taken
                              to be like the pod.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          to:
                            description: To is the node that the replacement is to
                              get.
                            type: string
                          turn:
                            description: Turn is the same for pods that are evicted
                              together.
                            format: int32
                            type: integer
                        required:
                        - pod
                        - to
                        type: object
                      type: array
                  required:
                  - askedAt
                  - id
                  - moves
                  type: object
                type: array
            required:
            - interval
            type: object
          status:
            description: GPUMoveReviewStatus has the scheduler's answers.
            properties:
              observedGeneration:
                description: ObservedGeneration is that of the spec that was answered.
                format: int64
                type: integer
              refusals:
                description: Refusals are the moves that would not pass. All others
                  would.
                items:
                  description: MoveRefusal is a move of a trial that a filter refuses.
                  properties:
                    message:
                      description: Message counts those nodes by reason, in the filters'
                        words.
                      type: string
                    nodes:
                      description: Nodes has a bit for each of the spec's nodes that
                        would refuse the pod at that point, the lowest bit of the
                        first byte first.
                      format: byte
                      type: string
                    pod:
                      description: Pod is a namespace/name.
                      type: string
                    trial:
                      description: Trial is an ID.
                      type: string
                  required:
                  - message
                  - nodes
                  - pod
                  - trial
                  type: object
                type: array
            required:
            - observedGeneration
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
