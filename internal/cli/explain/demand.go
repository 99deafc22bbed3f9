package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

// demand is what a subject asks for.
type demand struct {
	*Subject
	// pod is nil for a claim or a template. It has a UID if it is in the cluster.
	pod    *corev1.Pod
	claims claims
	// held are its claims that are already allocated.
	held  []*resourceapi.ResourceClaim
	rules []rule
	// nodes are those that the rules admit.
	nodes []*node
	// replicas is how many of it files make at once.
	replicas int
	// broken says why it cannot be judged, such as a claim that does not exist.
	broken string
	// refused says why it, or a claim of its, cannot be created.
	refused []string
}

// catalog finds claims and templates: first in the files, and then in the world.
type catalog struct {
	*World
	claims    []*resourceapi.ResourceClaim
	templates []*resourceapi.ResourceClaimTemplate
	// listed are the namespaces whose templates have been read from the cluster.
	listed []string
}

// find returns an object, or else a hint at one with a similar name.
func find[T metav1.Object](objects []T, namespace, name string) (found T, hint string) {
	var names []string
	for _, o := range objects {
		switch {
		case o.GetNamespace() == namespace && o.GetName() == name:
			return o, ""
		case o.GetNamespace() == namespace:
			names = append(names, o.GetName())
		case o.GetName() == name && hint == "":
			hint = "; there is one in " + o.GetNamespace()
		}
	}
	if similar := spelling.Hint(name, names); similar != "" {
		hint = similar
	}
	return found, hint
}

func (c *catalog) template(ctx context.Context, namespace, name string) (*resourceapi.ResourceClaimTemplate, string, error) {
	if template, hint := find(c.templates, namespace, name); template != nil || c.client == nil || slices.Contains(c.listed, namespace) {
		return template, hint, nil
	}
	c.listed = append(c.listed, namespace)
	err := snapshot.Each(ctx, c.client.ResourceV1().ResourceClaimTemplates(namespace).List, metav1.ListOptions{}, func(t *resourceapi.ResourceClaimTemplate) {
		c.templates = append(c.templates, t)
	})
	template, hint := find(c.templates, namespace, name)
	return template, hint, err
}

func (d *demand) addClaim(name string, object *resourceapi.ResourceClaim) {
	switch {
	case slices.Contains(d.held, object) || slices.ContainsFunc(d.claims, func(c claim) bool { return c.shared == object }):
	case object.Status.Allocation != nil:
		d.held, d.rules, d.Holds = append(d.held, object), append(d.rules, pinnedBy(object)), append(d.Holds, holdingsOf(object)...)
	default:
		d.claims = append(d.claims, claim{DeviceClaim: object.Spec.Devices, name: name, shared: object})
	}
}

func (c *catalog) demandOf(ctx context.Context, kind string, pod *corev1.Pod) (*demand, error) {
	d := &demand{Subject: newSubject(kind, pod.Namespace, pod.Name), pod: pod, rules: c.rulesOf(&pod.Spec), replicas: 1}
	for _, entry := range pod.Spec.ResourceClaims {
		if err := c.addEntry(ctx, d, pod, entry); err != nil {
			return nil, err
		}
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil && pod.Spec.NodeName != "" {
		if object, _ := find(c.claims, pod.Namespace, status.ResourceClaimName); object != nil {
			d.addClaim(object.Name, object)
		}
	} else {
		c.addExtended(d, pod)
	}
	if fault := malformedPod(&pod.Spec); fault != "" {
		d.broken = "the API server would refuse the pod: " + fault
	}
	for _, gate := range pod.Spec.SchedulingGates {
		d.Problems = append(d.Problems, fmt.Sprintf("The scheduling gate %s holds it back, until whatever set the gate removes it.", gate.Name))
	}
	if pod.Spec.NodeName != "" && d.broken == "" {
		if err := c.checkPinned(d, pod.Spec.NodeName); err != nil {
			d.broken = err.Error()
		}
	}
	if !c.labelled && (len(pod.Spec.NodeSelector) > 0 || pod.Spec.Affinity != nil || c.client != nil) {
		d.skip("the nodes' labels, taints and state, as no Nodes were read")
	}
	return d, nil
}

func (c *catalog) addEntry(ctx context.Context, d *demand, pod *corev1.Pod, entry corev1.PodResourceClaim) error {
	uses := func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Resources.Claims, func(used corev1.ResourceClaim) bool { return used.Name == entry.Name })
	}
	if len(pod.Spec.Containers) > 0 && !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), uses) {
		d.Notes = append(d.Notes, fmt.Sprintf("No container lists %s under resources.claims, so none would see its devices.", entry.Name))
	}
	switch name, generated, err := resourceclaim.Name(pod, &entry); {
	case err == nil && name == nil:
	case err == nil:
		switch object, hint := find(c.claims, pod.Namespace, *name); {
		case object == nil:
			d.broken = fmt.Sprintf("there is no ResourceClaim %s in the namespace %s%s", *name, pod.Namespace, hint)
		case object.DeletionTimestamp != nil && pod.Spec.NodeName == "":
			d.broken = fmt.Sprintf("the ResourceClaim %s is being deleted; create it again", *name)
		case generated:
			d.addClaim(*entry.ResourceClaimTemplateName, object)
		default:
			d.addClaim(*name, object)
		}
	case entry.ResourceClaimTemplateName == nil:
		d.broken = fmt.Sprintf("%s needs a resourceClaimName or a resourceClaimTemplateName", entry.Name)
	default:
		template, hint, err := c.template(ctx, pod.Namespace, *entry.ResourceClaimTemplateName)
		if template == nil {
			d.broken = fmt.Sprintf("there is no ResourceClaimTemplate %s in the namespace %s%s", *entry.ResourceClaimTemplateName, pod.Namespace, hint)
			return err
		}
		d.claims = append(d.claims, claim{DeviceClaim: template.Spec.Spec.Devices, name: template.Name})
	}
	return nil
}

func (w *World) addExtended(d *demand, pod *corev1.Pod) {
	for name, claims := range fleet.ExtendedClaims(pod, fleet.PodRequests(pod), w.Classes.Extended()) {
		wanted := claim{name: string(name), extended: true}
		byPlugin := func(n *node) bool { return n.hasPluginFor(wanted) }
		switch {
		case pod.Spec.NodeName != "" && slices.ContainsFunc(admitted(d.rules, w.nodes), byPlugin):
		case len(claims) > 0:
			for _, wanted.DeviceClaim = range claims {
				d.claims = append(d.claims, wanted)
			}
		case slices.ContainsFunc(w.nodes, byPlugin):
			d.rules = append(d.rules, rule{text: "that have " + wanted.name, admits: byPlugin})
			d.Notes = append(d.Notes, fmt.Sprintf("%s is not served by a DeviceClass, so what is left of it was not counted.", name))
		case w.labelled || strings.Contains(wanted.name, "nvidia"):
			var served []string
			for _, class := range w.Classes {
				served = append(served, string(resourceOf(class)))
			}
			d.broken = fmt.Sprintf("no DeviceClass or node serves the resource %s%s", name, spelling.Hint(wanted.name, served))
			d.Slips = append(d.Slips, w.lackingProfile(wanted.name)...)
		}
	}
}
