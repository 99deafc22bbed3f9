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
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// Demand is what one object asks for, and the result that the checks fill in.
type Demand struct {
	*Result
	// Pod is nil for a claim or a template. It has a UID if it is in the cluster.
	Pod     *corev1.Pod
	Pending Claims
	// heldClaims are its claims that are already allocated.
	heldClaims []*resourceapi.ResourceClaim
	NodeRules  []NodeRule
	// Eligible are those that the rules admit.
	Eligible []*Node
	// replicas is how many of it files make at once.
	replicas int
	// Invalid says why it cannot be judged, such as a claim that does not exist.
	Invalid string
	// Unserved are the extended resources that it asks for, and that no class or node has.
	Unserved []string
	// refused says why it, or a claim of its, cannot be created.
	refused []string
	// unmet says that no GPU has the size that it asks for.
	unmet string
	// admitted says that a dry run has shown what admission makes of the pod.
	admitted bool
	// gang is nil for a lone pod.
	gang *gangCase
}

// claimFinder finds claims and templates: first in the files, and then in the cluster.
type claimFinder struct {
	*Cluster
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

func (c *claimFinder) template(ctx context.Context, namespace, name string) (*resourceapi.ResourceClaimTemplate, string, error) {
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

func (d *Demand) addClaim(name string, object *resourceapi.ResourceClaim) {
	switch {
	case slices.Contains(d.heldClaims, object) || slices.ContainsFunc(d.Pending, func(c Claim) bool { return c.shared == object }):
	case object.Status.Allocation != nil:
		d.heldClaims, d.NodeRules, d.Holds = append(d.heldClaims, object), append(d.NodeRules, pinnedBy(object)), append(d.Holds, holdingsOf(object)...)
	default:
		d.Pending = append(d.Pending, Claim{DeviceClaim: object.Spec.Devices, Name: name, shared: object, sized: object.Annotations[resourceapi.PodResourceClaimAnnotation] == sizing.ClaimName})
	}
}

func (c *claimFinder) demandOf(ctx context.Context, kind string, pod *corev1.Pod) (*Demand, error) {
	d := &Demand{Result: newResult(kind, pod.Namespace, pod.Name), Pod: pod, NodeRules: c.rulesOf(&pod.Spec), replicas: 1}
	for _, entry := range pod.Spec.ResourceClaims {
		before := len(d.Pending)
		if err := c.addEntry(ctx, d, pod, entry); err != nil {
			return nil, err
		}
		if len(d.Pending) > before {
			d.Pending[before].sized = entry.Name == sizing.ClaimName && isTranslated(pod)
		}
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil && pod.Spec.NodeName != "" {
		if object, _ := find(c.claims, pod.Namespace, status.ResourceClaimName); object != nil {
			d.addClaim(object.Name, object)
		}
	} else {
		c.addExtended(d, pod)
	}
	if fault := whyPodInvalid(&pod.Spec); fault != "" {
		d.Invalid = "the API server would refuse the pod: " + fault
	}
	for _, gate := range pod.Spec.SchedulingGates {
		d.Problems = append(d.Problems, fmt.Sprintf("The scheduling gate %s holds it back, until whatever set the gate removes it.", gate.Name))
	}
	if pod.Spec.NodeName != "" && d.Invalid == "" {
		if err := c.checkPinned(d, pod.Spec.NodeName); err != nil {
			d.Invalid = err.Error()
		}
	}
	if !c.NodesKnown && (len(pod.Spec.NodeSelector) > 0 || pod.Spec.Affinity != nil || c.client != nil) {
		d.addUnchecked("the nodes' labels, taints and state, as no Nodes were read")
	}
	return d, nil
}

func (c *claimFinder) addEntry(ctx context.Context, d *Demand, pod *corev1.Pod, entry corev1.PodResourceClaim) error {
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
			d.Invalid = fmt.Sprintf("there is no ResourceClaim %s in the namespace %s%s", *name, pod.Namespace, hint)
		case object.DeletionTimestamp != nil && pod.Spec.NodeName == "":
			d.Invalid = fmt.Sprintf("the ResourceClaim %s is being deleted; create it again", *name)
		case generated:
			d.addClaim(*entry.ResourceClaimTemplateName, object)
		default:
			d.addClaim(*name, object)
		}
	case entry.ResourceClaimTemplateName == nil:
		d.Invalid = fmt.Sprintf("%s needs a resourceClaimName or a resourceClaimTemplateName", entry.Name)
	default:
		template, hint, err := c.template(ctx, pod.Namespace, *entry.ResourceClaimTemplateName)
		if template == nil {
			d.Invalid = fmt.Sprintf("there is no ResourceClaimTemplate %s in the namespace %s%s", *entry.ResourceClaimTemplateName, pod.Namespace, hint)
			return err
		}
		d.Pending = append(d.Pending, Claim{DeviceClaim: template.Spec.Spec.Devices, Name: template.Name})
	}
	return nil
}

func (cl *Cluster) addExtended(d *Demand, pod *corev1.Pod) {
	for name, claims := range fleet.ExtendedClaims(pod, fleet.PodRequests(pod), cl.extended) {
		wanted := Claim{Name: string(name), Extended: true}
		byPlugin := func(n *Node) bool { return n.hasPluginFor(wanted) }
		switch {
		case pod.Spec.NodeName != "" && slices.ContainsFunc(admitted(d.NodeRules, cl.AllNodes), byPlugin):
		case len(claims) > 0:
			for _, wanted.DeviceClaim = range claims {
				d.Pending = append(d.Pending, wanted)
			}
		case slices.ContainsFunc(cl.AllNodes, byPlugin):
			d.NodeRules = append(d.NodeRules, NodeRule{text: "that have " + wanted.Name, admits: byPlugin})
			d.Notes = append(d.Notes, fmt.Sprintf("%s is not served by a DeviceClass, so what is left of it was not counted.", name))
		case cl.NodesKnown || strings.Contains(wanted.Name, "nvidia"):
			var served []string
			for _, class := range cl.Classes {
				served = append(served, string(ResourceOf(class)))
			}
			d.Invalid = fmt.Sprintf("no DeviceClass or node serves the resource %s%s", name, spelling.Hint(wanted.Name, served))
			d.Unserved = append(d.Unserved, wanted.Name)
		}
	}
}

func claimDemand(object *resourceapi.ResourceClaim) *Demand {
	d := &Demand{Result: newResult("ResourceClaim", object.Namespace, object.Name), replicas: 1}
	d.addClaim(object.Name, object)
	return d
}
