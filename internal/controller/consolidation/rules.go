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
	volumes      volumes
	// affinities are the required affinities and anti-affinities of bound pods, each once.
	affinities map[string]affinity
}

type budget struct {
	name     string
	selector labels.Selector
}

type affinity struct {
	// namespace is empty for any.
	namespace string
	selector  labels.Selector
}

func (s *cluster) readRules(ctx context.Context) error {
	s.rules = rules{
		budgets: map[string][]budget{}, allowed: map[string]int{}, affinities: map[string]affinity{},
		parallelJobs: sets.New[types.UID](), evictableJobs: sets.New[client.ObjectKey](), volumes: volumes{},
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
	return paging.Each(ctx, s.api, &corev1.PersistentVolumeList{}, s.volumes.add)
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

func (r *rules) addAffinities(pod *corev1.Pod) {
	given := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	for _, term := range slices.Concat(
		ptr.Deref(given.PodAffinity, corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution,
		ptr.Deref(given.PodAntiAffinity, corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution,
	) {
		found := affinity{selector: selectorOf(term.LabelSelector)}
		if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
			found.namespace = pod.Namespace
		}
		r.affinities[found.namespace+"/"+term.LabelSelector.String()] = found
	}
}

// matchesAffinity says whether some other pod must be beside a pod, or apart from it.
func (r *rules) matchesAffinity(p *pod) bool {
	for _, other := range r.affinities {
		if (other.namespace == "" || other.namespace == p.key.Namespace) && other.selector.Matches(p.labels) {
			return true
		}
	}
	return false
}
