package sizing

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RecordAnnotation marks a translated pod, and holds the limits that were taken off it.
const RecordAnnotation = "kerf.dev/gpu-request"

// record has limits by container.
type record map[string]corev1.ResourceList

// gpuNodeToleration is what admission gives a pod that asks for nvidia.com/gpu, where GPU nodes are tainted.
var gpuNodeToleration = corev1.Toleration{Key: string(countResource), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}

func containersOf(pod *corev1.Pod) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// IsOurs finds the entry that Translate adds.
func IsOurs(entry corev1.PodResourceClaim) bool { return entry.Name == ClaimName }

func statesSize(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), "kerf.dev/") || isHAMi(name)
}

// limitsOf returns those that state a size or its count, and any others that are named. A request counts as a limit.
func limitsOf(container *corev1.Container, others ...corev1.ResourceName) (corev1.ResourceList, error) {
	limits := corev1.ResourceList{}
	for _, list := range []corev1.ResourceList{container.Resources.Limits, container.Resources.Requests} {
		for name, amount := range list {
			if !statesSize(name) && name != countResource && !slices.Contains(others, name) {
				continue
			}
			if limit, has := limits[name]; has && !limit.Equal(amount) {
				return nil, fmt.Errorf("the request for %s is %s and its limit %s; state only the limit", name, amount.String(), limit.String())
			}
			limits[name] = amount
		}
	}
	return limits, nil
}

func (r record) takeOff(container *corev1.Container) {
	for name := range r[container.Name] {
		delete(container.Resources.Limits, name)
		delete(container.Resources.Requests, name)
	}
}

// rewrite puts the claim in the place of the limits.
func (w *wishes) rewrite(pod *corev1.Pod, template string, requestOf map[string]string) error {
	taken := record{}
	for container := range containersOf(pod) {
		request, sized := requestOf[container.Name]
		if !sized {
			continue
		}
		taken[container.Name], _ = limitsOf(container, w.sizes[container.Name].resource) // They have been read.
		taken.takeOff(container)
		container.Resources.Claims = append(container.Resources.Claims, corev1.ResourceClaim{Name: ClaimName, Request: request})
	}
	pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: ClaimName, ResourceClaimTemplateName: &template})
	tolerate(pod)
	text, err := json.Marshal(taken)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, RecordAnnotation, string(text))
	return err
}

func tolerate(pod *corev1.Pod) {
	if !slices.Contains(pod.Spec.Tolerations, gpuNodeToleration) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, gpuNodeToleration)
	}
}

func recordOf(pod *corev1.Pod) (r record, _ error) {
	if text, has := pod.Annotations[RecordAnnotation]; has {
		if err := json.Unmarshal([]byte(text), &r); err != nil {
			return nil, fmt.Errorf("the annotation %s is Kerf's, and cannot be read; remove it: %w", RecordAnnotation, err)
		}
	}
	return r, nil
}

// RecordedLimits returns those that were taken off a pod, by container. It is nil for a pod that is not translated.
func RecordedLimits(pod *corev1.Pod) (map[string]corev1.ResourceList, error) { return recordOf(pod) }

// SetRecordedLimit changes one of a pod's RecordedLimits.
func SetRecordedLimit(pod *corev1.Pod, container string, name corev1.ResourceName, amount resource.Quantity) {
	if r, _ := recordOf(pod); r[container] != nil {
		r[container][name] = amount
		text, _ := json.Marshal(r) // It was read from JSON.
		pod.Annotations[RecordAnnotation] = string(text)
	}
}

// isCopy says that the pod's author wrote the record, and not an earlier pass of admission.
func isCopy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), RecordAnnotation)
	})
}

// restore undoes rewrite. A limit that is there again wins in a copy, whose author has put
// it there. Otherwise admission is running twice, and a LimitRange has filled the gap.
func restore(pod *corev1.Pod) error {
	r, err := recordOf(pod)
	if r == nil {
		return err
	}
	delete(pod.Annotations, RecordAnnotation)
	pod.Spec.ResourceClaims = slices.DeleteFunc(pod.Spec.ResourceClaims, IsOurs)
	for container := range containersOf(pod) {
		resources := &container.Resources
		resources.Claims = slices.DeleteFunc(resources.Claims, func(c corev1.ResourceClaim) bool { return c.Name == ClaimName })
		if isCopy(pod) {
			maps.DeleteFunc(r[container.Name], func(name corev1.ResourceName, _ resource.Quantity) bool {
				_, given := resources.Limits[name]
				return given
			})
		}
		if r.takeOff(container); len(r[container.Name]) > 0 {
			limits := maps.Clone(r[container.Name])
			maps.Copy(limits, resources.Limits)
			resources.Limits = limits
		}
	}
	return nil
}

// Reapply lets a translated pod's manifest be applied again. It leaves a size that
// has changed in place, for the API server to refuse like any change to a pod's spec.
func Reapply(pod, stored *corev1.Pod, options Options) error {
	if pod.Spec.SchedulerName != stored.Spec.SchedulerName && slices.Contains(slices.Concat(toolSchedulers, options.ReplacedSchedulers), pod.Spec.SchedulerName) {
		pod.Spec.SchedulerName = stored.Spec.SchedulerName
	}
	r, err := recordOf(stored)
	if r == nil {
		return err
	}
	for container := range containersOf(pod) {
		if limits, err := limitsOf(container, slices.Collect(maps.Keys(r[container.Name]))...); err == nil && equality.Semantic.DeepEqual(limits, r[container.Name]) {
			r.takeOff(container)
		}
		for before := range containersOf(stored) {
			if before.Name == container.Name {
				container.Resources.Claims = before.Resources.Claims
			}
		}
	}
	pod.Spec.ResourceClaims = stored.Spec.ResourceClaims
	tolerate(pod)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, RecordAnnotation, stored.Annotations[RecordAnnotation])
	return nil
}
