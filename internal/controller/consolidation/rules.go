package consolidation

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/eviction"
	"github.com/kerf-gpu/kerf/internal/controller/paging"
)

// rules are what budgets, Jobs, volumes and other pods say about moving a pod.
type rules struct {
	// budgets are by namespace, and allowed has their disruptions by name.
	budgets map[string][]budget
	allowed map[string]int
	// evictableJobs survive an eviction.
	evictableJobs sets.Set[client.ObjectKey]
	// parallelJobs run several pods at once, or are part of a larger workload.
	parallelJobs sets.Set[types.UID]
	// portableVolumes are the PersistentVolumeClaims that any node can mount.
	portableVolumes sets.Set[client.ObjectKey]
	// antiAffinities are the required anti-affinities of bound pods, each once.
	antiAffinities map[string]antiAffinity
}

type budget struct {
	name     string
	selector labels.Selector
}

type antiAffinity struct {
	// namespace is empty for any.
	namespace string
	selector  labels.Selector
}

func (s *cluster) readRules(ctx context.Context) error {
	s.rules = rules{
		budgets: map[string][]budget{}, allowed: map[string]int{}, antiAffinities: map[string]antiAffinity{},
		parallelJobs: sets.New[types.UID](), evictableJobs: sets.New[client.ObjectKey](), portableVolumes: sets.New[client.ObjectKey](),
	}
	if len(s.nodes) == 0 {
		return nil
	}
	if err := paging.Each(ctx, s.api, &policyv1.PodDisruptionBudgetList{}, s.addBudget); err != nil {
		return err
	}
	err := paging.Each(ctx, s.api, &batchv1.JobList{}, func(job *batchv1.Job) error {
		if job.Status.Active > 0 && eviction.SurvivesRunning(job) {
			s.evictableJobs.Insert(client.ObjectKeyFromObject(job))
		}
		if job.Status.Active > 0 && isParallel(job) {
			s.parallelJobs.Insert(job.UID)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return paging.Each(ctx, s.api, &corev1.PersistentVolumeList{}, func(volume *corev1.PersistentVolume) error {
		spec := &volume.Spec
		shared := slices.Contains(spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(spec.AccessModes, corev1.ReadOnlyMany)
		if shared && spec.ClaimRef != nil && spec.NodeAffinity == nil && spec.HostPath == nil && volume.Labels[corev1.LabelTopologyZone] == "" {
			s.portableVolumes.Insert(client.ObjectKey{Namespace: spec.ClaimRef.Namespace, Name: spec.ClaimRef.Name})
		}
		return nil
	})
}

func isParallel(job *batchv1.Job) bool {
	parallelism, owner := ptr.Deref(job.Spec.Parallelism, 1), metav1.GetControllerOf(job)
	return job.Status.Active > 1 || min(parallelism, ptr.Deref(job.Spec.Completions, parallelism)) > 1 || owner != nil && owner.Kind != "CronJob"
}

func (r *rules) addBudget(object *policyv1.PodDisruptionBudget) error {
	b := budget{name: client.ObjectKeyFromObject(object).String(), selector: selectorOf(object.Spec.Selector)}
	r.budgets[object.Namespace] = append(r.budgets[object.Namespace], b)
	if object.Status.ObservedGeneration >= object.Generation {
		r.allowed[b.name] = int(object.Status.DisruptionsAllowed)
	}
	return nil
}

// selectorOf takes a broken selector to match everything, which moves the fewest pods.
func selectorOf(given *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return labels.Everything()
	}
	return selector
}

func (r *rules) budgetsOf(pod *corev1.Pod) (names []string) {
	for _, b := range r.budgets[pod.Namespace] {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			names = append(names, b.name)
		}
	}
	return names
}

func (r *rules) addAntiAffinities(pod *corev1.Pod) {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return
	}
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		found := antiAffinity{selector: selectorOf(term.LabelSelector)}
		if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
			found.namespace = pod.Namespace
		}
		r.antiAffinities[found.namespace+"/"+term.LabelSelector.String()] = found
	}
}

// matchesAntiAffinity says whether some other pod's anti-affinity may keep a pod off a node.
func (r *rules) matchesAntiAffinity(p *pod) bool {
	for _, other := range r.antiAffinities {
		if (other.namespace == "" || other.namespace == p.key.Namespace) && other.selector.Matches(p.labels) {
			return true
		}
	}
	return false
}
