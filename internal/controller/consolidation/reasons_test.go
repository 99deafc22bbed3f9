package consolidation

import (
	"cmp"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// read lays documents over each other.
func read[Object any](t *testing.T, documents ...string) *Object {
	t.Helper()
	object := new(Object)
	for _, document := range documents {
		if err := yaml.UnmarshalStrict([]byte("{"+document+"}"), object); err != nil {
			t.Fatal(err)
		}
	}
	return object
}

const replica = `metadata: {uid: pod, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, controller: true}]},
  spec: {schedulerName: default-scheduler, containers: [{name: main}]}`

func TestWhichPodsStay(t *testing.T) {
	const scratch = `spec: {volumes: [{name: a, emptyDir: {}}, {name: b, hostPath: {path: /cache}}]}, `
	s := &cluster{
		rules: rules{parallelJobs: sets.New[types.UID]("parallel"), evictableJobs: sets.New(client.ObjectKey{Name: "sturdy"}), volumes: volumes{
			{Name: "models"}: {}, {Name: "cloud-disk"}: {zonal: true, exclusive: true}, {Name: "nvme"}: {local: true},
		}},
	}
	why := func(pod *corev1.Pod, claims ...*claim) reason {
		return cmp.Or(s.protection(pod, claims), constraint(pod), because(s.needsFilters(pod), unchecked))
	}
	for change, want := range map[string]reason{
		``: "",
		`metadata: {annotations: {karpenter.sh/do-not-disrupt: " True"}}`:                                                 protectedPod,
		`metadata: {annotations: {karpenter.sh/do-not-disrupt: 30m}}`:                                                     protectedPod,
		`metadata: {annotations: {karpenter.sh/do-not-disrupt: "False"}}`:                                                 "",
		`metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}`:                              protectedPod,
		`metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}`:                               "",
		`metadata: {annotations: {descheduler.alpha.kubernetes.io/prefer-no-eviction: ""}}`:                               protectedPod,
		`metadata: {annotations: {kerf.dev/deadline: 5h}}`:                                                                hasDeadline,
		`metadata: {annotations: {kerf.dev/placement: Spread}}`:                                                           spreads,
		`metadata: {ownerReferences: []}`:                                                                                 notRecreated,
		`metadata: {ownerReferences: [{kind: DaemonSet}]}`:                                                                notRecreated,
		`metadata: {ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster}]}`:                                        notRecreated,
		`metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: frail}]}`:                                   notRecreated,
		`metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sturdy}]}`:                                  "",
		`spec: {priorityClassName: system-node-critical}`:                                                                 critical,
		`metadata: {namespace: kube-system}`:                                                                              critical,
		`spec: {schedulerName: volcano}`:                                                                                  otherScheduler,
		`spec: {schedulingGroup: {podGroupName: gang}}`:                                                                   podGroup,
		`spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}`:                     unchecked,
		`spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}`:                         unchecked,
		`spec: {topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]}`:                                         unchecked,
		`spec: {topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]}`:                                        "",
		`spec: {volumes: [{hostPath: {path: /data}}]}`:                                                                    localVolume,
		`spec: {volumes: [{persistentVolumeClaim: {claimName: disk}}]}`:                                                   localVolume,
		`spec: {volumes: [{persistentVolumeClaim: {claimName: models}}, {projected: {}}]}`:                                "",
		`spec: {volumes: [{emptyDir: {medium: Memory}}]}`:                                                                 "",
		`spec: {volumes: [{emptyDir: {}}]}`:                                                                               localVolume,
		scratch + `metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}`:                     "",
		scratch + `metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: "a,b"}}`:        "",
		scratch + `metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: a}}`:            localVolume,
		`metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sturdy, uid: parallel}]}`:                   oneRank,
		`metadata: {labels: {leaderworkerset.sigs.k8s.io/name: a}, annotations: {leaderworkerset.sigs.k8s.io/size: "2"}}`: oneRank,
		`metadata: {labels: {leaderworkerset.sigs.k8s.io/name: a}, annotations: {leaderworkerset.sigs.k8s.io/size: "1"}}`: "",
		`metadata: {annotations: {scheduling.k8s.io/group-name: a}}`:                                                      oneRank,
		`spec: {containers: [{ports: [{hostPort: 80}]}]}`:                                                                 unchecked,
		`spec: {containers: [{resources: {requests: {rdma/ib: 1}}}]}`:                                                     "",
		`spec: {volumes: [{persistentVolumeClaim: {claimName: cloud-disk}}]}`:                                             unchecked,
		`spec: {volumes: [{persistentVolumeClaim: {claimName: nvme}}]}`:                                                   localVolume,
		`spec: {volumes: [{ephemeral: {}}]}`:                                                                              localVolume,
		`spec: {containers: [{resources: {requests: {nvidia.com/gpu: 1, cpu: 1, memory: 1Gi, rdma/ib: 0}}}]}`:             "",
	} {
		if got := why(read[corev1.Pod](t, replica, change), &claim{owner: "pod"}); got != want {
			t.Errorf("{%s}: got %q, want %q", change, got, want)
		}
	}
	tolerant := read[resourceapi.DeviceClaim](t, `requests: [{exactly: {tolerations: [{operator: Exists}]}}]`)
	for want, c := range map[reason]*claim{sharedClaim: {}, toleratesFence: {owner: "pod", devices: *tolerant}} {
		if got := why(read[corev1.Pod](t, replica), c); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhichJobsAreParallel(t *testing.T) {
	for job, want := range map[string]bool{
		`spec: {parallelism: 1, completions: 8}`:                           false,
		`spec: {parallelism: 4, completions: 1}`:                           false,
		`spec: {parallelism: 2, completions: 2}`:                           true,
		`spec: {parallelism: 2}`:                                           true,
		`metadata: {ownerReferences: [{kind: CronJob, controller: true}]}`: false,
		`metadata: {ownerReferences: [{kind: JobSet, controller: true}]}`:  true,
	} {
		if got := isParallel(read[batchv1.Job](t, job)); got != want {
			t.Errorf("{%s}: got %v", job, got)
		}
	}
}

func TestAJobLosesItsElapsedTime(t *testing.T) {
	const started = `status: {startTime: "2026-01-01T12:00:00Z"}`
	now := time.Date(2026, 1, 1, 15, 0, 30, 0, time.UTC)
	job, server := read[corev1.Pod](t, replica, started, `metadata: {ownerReferences: [{kind: Job}]}`), read[corev1.Pod](t, replica, started)
	if got, want := [2]time.Duration{lostWork(job, now), lostWork(server, now)}, [2]time.Duration{181 * time.Minute}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAPodThatOutlastsTheFenceStays(t *testing.T) {
	const stateful = `metadata: {ownerReferences: [{kind: StatefulSet}]}`
	s := &cluster{Mover: &Mover{Options: Options{FenceTimeout: 5 * time.Minute}}}
	s.volumes = volumes{{Name: "models"}: {}, {Name: "disk"}: {exclusive: true}}
	for change, want := range map[string]bool{
		`spec: {terminationGracePeriodSeconds: 600}`:                                                          false,
		`spec: {terminationGracePeriodSeconds: 600, volumes: [{persistentVolumeClaim: {claimName: models}}]}`: false,
		`spec: {terminationGracePeriodSeconds: 600, volumes: [{persistentVolumeClaim: {claimName: disk}}]}`:   true,
		stateful + `, spec: {terminationGracePeriodSeconds: 30}`:                                              false,
		stateful + `, spec: {terminationGracePeriodSeconds: 300}`:                                             true,
	} {
		if got := s.outlastsFence(read[corev1.Pod](t, replica, change)); got != want {
			t.Errorf("{%s}: got %v", change, got)
		}
	}
}

func TestAStatefulSetWithAnAilingPodKeepsItsOthers(t *testing.T) {
	s := &cluster{
		Mover: &Mover{}, unready: sets.New[types.UID]("ill"), movable: map[string]*pod{}, unmovable: map[reason]*v1alpha1.UnmovablePods{},
		holders: []*pod{{owner: "ill", ordered: true}, {owner: "ill"}, {owner: "well", ordered: true}},
	}
	s.assemble()
	if got, want := [3]reason{s.holders[0].stays, s.holders[1].stays, s.holders[2].stays}, [3]reason{notRecreated}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALapseOfReadinessIsNoColdStart(t *testing.T) {
	s := &cluster{Mover: &Mover{observed: map[types.UID]time.Duration{"old": time.Minute}}, coldStarts: map[types.UID]time.Duration{}}
	if old, fresh := s.firstColdStart("old", time.Hour), s.firstColdStart("new", time.Hour); old != time.Minute || fresh != time.Hour {
		t.Errorf("got %v and %v", old, fresh)
	}
}

func TestWhereAPodMayRun(t *testing.T) {
	s := &cluster{nodes: map[string]*node{
		"plain":    {object: read[corev1.Node](t, `metadata: {labels: {zone: a}}, spec: {taints: [{key: soft, effect: PreferNoSchedule}]}`)},
		"reserved": {object: read[corev1.Node](t, `metadata: {labels: {zone: b}}, spec: {taints: [{key: team, effect: NoSchedule}]}`)},
	}}
	for spec, want := range map[string][2]bool{
		``: {true, false},
		`tolerations: [{key: team, operator: Exists}]`:               {true, true},
		`tolerations: [{operator: Exists}], nodeSelector: {zone: b}`: {false, true},
		`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
		  {matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}]}}}`: {false, false},
	} {
		runsOn := s.runsOn(read[corev1.Pod](t, "spec: {"+spec+"}"))
		if got := [2]bool{runsOn("plain"), runsOn("reserved")}; got != want {
			t.Errorf("{%s}: got %v, want %v", spec, got, want)
		}
	}
}

func TestAnotherPodsAntiAffinityRepels(t *testing.T) {
	r := rules{affinities: map[string]affinity{}}
	r.addAffinities(read[corev1.Pod](t, `metadata: {namespace: a}, spec: {affinity: {podAntiAffinity: {
	  requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: noisy}}}]}}}`))
	matchesAffinity := func(namespace, app string) bool {
		return r.matchesAffinity(&pod{key: client.ObjectKey{Namespace: namespace}, labels: map[string]string{"app": app}})
	}
	if got, want := [3]bool{matchesAffinity("a", "noisy"), matchesAffinity("b", "noisy"), matchesAffinity("a", "quiet")}, [3]bool{true}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestColdStarts(t *testing.T) {
	const refused, observed = -1, `status: {conditions: [
	  {type: PodScheduled, lastTransitionTime: "2026-01-01T12:00:00Z"}, {type: Ready, lastTransitionTime: "2026-01-01T12:00:40Z"}]}`
	for annotations, want := range map[string]time.Duration{
		``: 40 * time.Second, `kerf.dev/cold-start: " 1M 30s"`: 90 * time.Second, `kerf.dev/cold-start: "90"`: refused, `kerf.dev/cold-start: -1s`: refused,
	} {
		got, err := coldStartOf(read[corev1.Pod](t, observed, "metadata: {annotations: {"+annotations+"}}"))
		if (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("{%s}: got %v and %v, want %v", annotations, got, err, want)
		}
	}
}

func TestPrices(t *testing.T) {
	const refused = -1
	for value, want := range map[string]float64{"": 3, `\t12.50`: 12.5, "0": 1e-9, "1,250": refused, "NaN": refused, "Inf": refused, "-2": refused} {
		got, err := priceOf(read[corev1.Node](t, `metadata: {labels: {kerf.dev/price: "3"}, annotations: {kerf.dev/price: "`+value+`"}}`))
		if (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("%q: got %v and %v, want %v", value, got, err, want)
		}
	}
}

func TestKerfsOwnAnnotationProtectsNoNode(t *testing.T) {
	const disabled, holds = `cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"`, `kerf.dev/holds-claims: "true"`
	for annotations, want := range map[string]bool{
		disabled: true, holds: false, disabled + ", " + holds: false, holds + `, karpenter.sh/do-not-disrupt: "true"`: true,
	} {
		if got := nodeIsProtected(read[corev1.Node](t, "metadata: {annotations: {"+annotations+"}}")); got != want {
			t.Errorf("{%s}: got %v", annotations, got)
		}
	}
}
