{{- define "kerf.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  # Binding a pod with a claim takes four writes.
  qps: 400
  burst: 800
leaderElection:
  leaderElect: true
  resourceName: kerf-scheduler
  resourceNamespace: {{ include "kerf.namespace" . | quote }}
profiles:
  - schedulerName: kerf-scheduler
    # The fullest node that fits is seldom in a sample.
    percentageOfNodesToScore: 100
    plugins:
      multiPoint:
        enabled:
          # In this order, as freeing an idle claim beats preempting a pod.
          - {name: Kerf, weight: 1}
          - {name: KerfPreemption}
          # A hundred times the defaults, so that a pod's own preferences outrank packing.
          - {name: TaintToleration, weight: 300}
          - {name: NodeAffinity, weight: 200}
          - {name: PodTopologySpread, weight: 200}
          - {name: InterPodAffinity, weight: 200}
          # More than all others together, so that a moved pod goes where the plan said.
          - {name: KerfMoves, weight: 10000}
        disabled:
          - name: DynamicResources
          - name: DefaultPreemption
          - name: PrioritySort
          # Kerf chooses a PodGroup's domain. This would try each in turn.
          - name: TopologyPlacementGenerator
      # These scores would undo the packing.
      preScore:
        disabled: &spreaders
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
      score:
        disabled: *spreaders
    pluginConfig:
      - name: Kerf
        args:
          driverName: {{ .Values.driverName }}
          {{- with (.Values.topology).levels }}
          topologyLevels: {{ toJson . }}
          {{- end }}
      # The built-in constraints would spread every Deployment.
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints: []
{{- end }}
