// Package deploy turns a plan into objects to apply: Deployments with their
// claim templates, and the policies that keep each GPU's layout.
package deploy

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kerf-gpu/kerf/internal/cli/replica"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/cli/table"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

const (
	// PlanLabel is on every object, so that those of an earlier plan can be pruned.
	PlanLabel = "kerf.dev/plan"
	// shapeLabel keeps apart the pods of one service's Deployments.
	shapeLabel = "kerf.dev/shape"
)

// Options are what a plan does not say.
type Options struct {
	// Name is the value of PlanLabel.
	Name        string
	Driver      string
	GPUsPerNode int
	// FixedLayout says that the plan's policies are applied too.
	FixedLayout bool
}

// Output is objects in the order to apply them, and what their user must know.
type Output struct {
	Objects []runtime.Object
	Notes   []string
}

// AddDeployments adds one for each size of each service, made from the original of the service's name.
func (o *Output) AddDeployments(plan *size.Plan, originals []*appsv1.Deployment, options Options) error {
	var replaced []string
	options.FixedLayout = options.FixedLayout && isCut(plan)
	for _, service := range plan.Services {
		if len(service.Replicas) == 0 {
			continue
		}
		original, err := originalOf(service.Name, originals)
		if err != nil {
			return err
		}
		replaced = append(replaced, path.Join(original.Namespace, original.Name))
		for _, replicas := range service.Replicas {
			if err := o.addReplicas(original, replicas, plan.Product, options); err != nil {
				return err
			}
		}
		o.noteUnreadVariables(original, service.Replicas)
		o.noteWeights(service)
		o.noteRulesOnOtherPods(original)
	}
	if len(replaced) > 0 {
		o.note("These Deployments have new names and their pods the old labels, so Services follow. Delete the ones that they replace: %s.", strings.Join(replaced, ", "))
	}
	if !options.FixedLayout && isCut(plan) {
		o.note("Without the policy, the scheduler places partitions as they come, and may need more than the plan's GPUs.")
	}
	return nil
}

func (o *Output) note(format string, args ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
}

func originalOf(service string, originals []*appsv1.Deployment) (*appsv1.Deployment, error) {
	var found []*appsv1.Deployment
	for _, d := range originals {
		if table.Key(d.Name) == table.Key(service) {
			found = append(found, d)
		}
	}
	if slices.ContainsFunc(found, func(d *appsv1.Deployment) bool { return d.Name == service }) {
		found = slices.DeleteFunc(found, func(d *appsv1.Deployment) bool { return d.Name != service })
	}
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("no Deployment is named after the service %q; add its file with -f, or rename the service", service)
	case len(found) > 1:
		return nil, fmt.Errorf("%d Deployments are named after the service %q; give only one of them", len(found), service)
	case found[0].Spec.Selector == nil:
		return nil, fmt.Errorf("the Deployment %s has no spec.selector; give it one that matches its pods' labels", found[0].Name)
	}
	return found[0], nil
}

func (o *Output) addReplicas(original *appsv1.Deployment, replicas size.Replicas, product string, options Options) error {
	// A service has one row for each size, so a new batch updates its Deployment in place.
	shape, pod := shapeOf(replicas), &original.Spec.Template.Spec
	d, template, err := replica.Resize(original, original.Name+"-"+shape, replica.Shape{
		Driver: options.Driver, Size: replicas.Size, Product: product, InFixedLayout: options.FixedLayout,
		Batch:     cmp.Or(replicas.Batch, unmeasuredValue(pod, replica.BatchVariable)),
		Processes: cmp.Or(replicas.Processes, unmeasuredValue(pod, replica.ProcessesVariable)),
	})
	if err != nil {
		return err
	}
	d.Spec.Replicas = new(int32(replicas.Count))
	d.Spec.Selector = metav1.AddLabelToSelector(d.Spec.Selector, shapeLabel, shape)
	metav1.SetMetaDataLabel(&d.Spec.Template.ObjectMeta, shapeLabel, shape)
	metav1.SetMetaDataLabel(&d.ObjectMeta, PlanLabel, options.Name)
	metav1.SetMetaDataLabel(&template.ObjectMeta, PlanLabel, options.Name)
	// A fixed layout has no place for a further pod, so a rollout that waits for one never ends.
	if options.FixedLayout && d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
		d.Spec.Strategy = appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))},
		}
	}
	o.Objects = append(o.Objects, template, d)
	return nil
}

// unmeasuredValue is 0 for a variable that the pod does not name, as its image or envFrom may set it.
func unmeasuredValue(pod *corev1.PodSpec, variable string) int {
	if !replica.Mentions(pod, variable) {
		return 0
	}
	return replica.OwnValue(pod, variable)
}

func shapeOf(replicas size.Replicas) string {
	return strings.NewReplacer(".", "-", "+", "-with-").Replace(string(replicas.Size))
}

func (o *Output) noteWeights(service size.Service) {
	var parts []string
	for _, replicas := range service.Replicas {
		parts = append(parts, fmt.Sprintf("%.1f%% to %s=%s", 100*float64(replicas.Count)*replicas.Rate/service.ProvidedRate, shapeLabel, shapeOf(replicas)))
	}
	if len(parts) > 1 {
		o.note("Route the requests of %s to its pods by their label: %s.", service.Name, strings.Join(parts, ", "))
	}
}

// noteUnreadVariables cannot refuse, as a program may read its environment itself.
func (o *Output) noteUnreadVariables(original *appsv1.Deployment, all []size.Replicas) {
	var batch, processes int
	for _, replicas := range all {
		batch, processes = max(batch, replicas.Batch), max(processes, replicas.Processes)
	}
	for _, variable := range []struct {
		name string
		most int
	}{{replica.BatchVariable, batch}, {replica.ProcessesVariable, processes}} {
		if variable.most > 1 && !replica.Mentions(&original.Spec.Template.Spec, variable.name) {
			o.note("The plan sets %s to %d for %s, whose Deployment does not mention it. Pass $(%[1]s) to its server, or it will not reach the measured rate.", variable.name, variable.most, original.Name)
		}
	}
}

// noteRulesOnOtherPods is for what the manifests keep, and the plan does not know of.
func (o *Output) noteRulesOnOtherPods(original *appsv1.Deployment) {
	pod := &original.Spec.Template.Spec
	avoided := cmp.Or(cmp.Or(pod.Affinity, &corev1.Affinity{}).PodAntiAffinity, &corev1.PodAntiAffinity{})
	hasHostPort := slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 || pod.HostNetwork })
	})
	if len(avoided.RequiredDuringSchedulingIgnoredDuringExecution) > 0 || podstate.MustSpread(&corev1.Pod{Spec: *pod}) || hasHostPort {
		o.note("The plan may put pods of %s on one node, against their anti-affinity, spread or host port. Relax that rule, or some may need further GPUs or stay pending.", original.Name)
	}
}
