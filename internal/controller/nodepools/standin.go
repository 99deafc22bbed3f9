package nodepools

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// StandInCommand is the subcommand of kerf-controller that does nothing until it is stopped.
const StandInCommand = "stand-in"

// standIn returns a pod that fits only on a node of the pool that is not in service yet, and has no other such pod.
func (s *round) standIn(p *pool, zones grow.Zones, at time.Time) *corev1.Pod {
	tiny := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			// The names sort by age, which a creation time tells only to the second.
			Namespace: s.Namespace, Name: fmt.Sprintf("kerf-node-%x", at.UnixNano()),
			Labels:          map[string]string{v1alpha1.NodePoolLabel: p.Name, "sidecar.istio.io/inject": "false"},
			Annotations:     map[string]string{"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUNodePool", Name: p.Name, UID: p.UID}},
		},
		Spec: corev1.PodSpec{
			NodeSelector: p.Spec.NodeSelector,
			// It binds as soon as the node registers, and so tells which one has answered.
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey:   corev1.LabelHostname,
				LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1alpha1.NodePoolLabel, Operator: metav1.LabelSelectorOpExists}}},
			}}}},
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			TerminationGracePeriodSeconds: new(int64),
			SecurityContext:               &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
			Containers: []corev1.Container{{
				Name: StandInCommand, Image: s.Image, ImagePullPolicy: s.PullPolicy, Command: []string{"kerf-controller", StandInCommand},
				// Keeps NVIDIA's runtime, where it is the default, from injecting a driver.
				Env:       []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "void"}},
				Resources: corev1.ResourceRequirements{Requests: tiny},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
	if s.User > 0 {
		pod.Spec.SecurityContext.RunAsNonRoot, pod.Spec.SecurityContext.RunAsUser = new(true), &s.User
	}
	for _, name := range s.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	required := slices.DeleteFunc([]corev1.NodeSelectorRequirement{p.newNodesOnly(), p.within(zones)}, func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpNotIn && len(r.Values) == 0
	})
	if len(required) > 0 {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: required}},
		}}
	}
	return pod
}

// newNodesOnly has two ways, as Karpenter ignores a pod that names hosts, and
// Cluster Autoscaler expects a new node to have the labels of an old one.
func (p *pool) newNodesOnly() corev1.NodeSelectorRequirement {
	if p.Spec.Autoscaler == v1alpha1.Karpenter {
		return corev1.NodeSelectorRequirement{Key: v1alpha1.InServiceLabel, Operator: corev1.NodeSelectorOpDoesNotExist}
	}
	old := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn}
	for _, n := range p.nodes {
		if n.stage != starting {
			old.Values = append(old.Values, cmp.Or(n.Labels[corev1.LabelHostname], n.Name))
		}
	}
	return old
}

// within names the zones that will not do if any unknown one will, and otherwise those that will.
func (t *template) within(zones grow.Zones) corev1.NodeSelectorRequirement {
	r := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn}
	if zones&1 != 0 {
		r.Operator, zones = corev1.NodeSelectorOpNotIn, ^zones
	}
	for i, zone := range t.zones {
		if zones&(1<<i) != 0 {
			r.Values = append(r.Values, zone)
		}
	}
	return r
}

// zoneRequirement finds what within has put on a stand-in.
func zoneRequirement(standIn *corev1.Pod) corev1.NodeSelectorRequirement {
	if affinity := standIn.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, r := range term.MatchExpressions {
				if r.Key == corev1.LabelTopologyZone {
					return r
				}
			}
		}
	}
	return corev1.NodeSelectorRequirement{Operator: corev1.NodeSelectorOpNotIn}
}

// zonesOf undoes within.
func (t *template) zonesOf(standIn *corev1.Pod) grow.Zones {
	r := zoneRequirement(standIn)
	return t.zonesWhere(func(zone string) bool {
		return slices.Contains(r.Values, zone) == (r.Operator == corev1.NodeSelectorOpIn)
	})
}
