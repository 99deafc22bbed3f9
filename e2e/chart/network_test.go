package chart

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

type party struct {
	namespace string
	labels    labels.Set
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	return selector == nil || labels.SelectorFromSet(selector.MatchLabels).Matches(set)
}

// allows follows the comments of the networking/v1 API, for a rule in the release's namespace.
func allows(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort, other party, port int) bool {
	return (len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		return (peer.NamespaceSelector != nil || other.namespace == releaseNamespace) && selects(peer.PodSelector, other.labels) &&
			selects(peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: other.namespace})
	})) && slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port == nil || p.Port.IntValue() == port })
}

func TestNetworkPoliciesAdmitWhatKerfNeeds(t *testing.T) {
	t.Parallel()
	from := func(namespace string) []networkingv1.NetworkPolicyPeer {
		return []networkingv1.NetworkPolicyPeer{{NamespaceSelector: &metav1.LabelSelector{MatchLabels: labels.Set{corev1.LabelMetadataName: namespace}}}}
	}
	objects := render(t, everything.with(values{"networkPolicy.apiServerPeers": from("api"), "networkPolicy.scraperPeers": from("prometheus")}))
	pods, policies := podsOf(t, objects), map[string]networkingv1.NetworkPolicySpec{}
	for _, object := range objects {
		if object.GetKind() == "NetworkPolicy" {
			var policy networkingv1.NetworkPolicy
			testcheck.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &policy, true))
			policies[policy.Name] = policy.Spec
		}
	}
	for name, pod := range pods {
		if policy, ok := policies[name]; !ok || !selects(&policy.PodSelector, pod.Labels) {
			t.Errorf("no policy covers %s", name)
		}
	}
	partyOf := func(name string) party {
		if pod, ours := pods[name]; ours {
			return party{releaseNamespace, pod.Labels}
		}
		return party{namespace: name}
	}
	for _, flow := range []struct {
		from, to string
		port     int
		want     bool
	}{
		{"api", "kerf-controller", 9443, true}, {"api", "kerf-plugin", 8443, true}, {"keda", "kerf-controller", 6000, true},
		{"prometheus", "kerf-controller", 8080, true}, {"prometheus", "kerf-plugin", 8443, true}, {"prometheus", "kerf-scheduler", 10259, true},
		{"kerf-controller", "kerf-plugin", 8443, true}, {"kerf-controller", "tenant", 8000, true},
		{"kerf-controller", "api", 443, true}, {"kerf-plugin", "api", 6443, true}, {"kerf-scheduler", "api", 443, true},
		{"kerf-uninstall-guard", "api", 443, true}, {"kerf-clean-up", "api", 443, true},
		{"tenant", "kerf-controller", 9443, false}, {"tenant", "kerf-controller", 6000, false}, {"tenant", "kerf-plugin", 8443, false},
		{"kerf-plugin", "tenant", 8000, false}, {"kerf-mps", "api", 443, false},
	} {
		source, limitsEgress := policies[flow.from]
		target, limitsIngress := policies[flow.to]
		leaves := !limitsEgress || slices.ContainsFunc(source.Egress, func(r networkingv1.NetworkPolicyEgressRule) bool {
			return allows(r.To, r.Ports, partyOf(flow.to), flow.port)
		})
		arrives := !limitsIngress || slices.ContainsFunc(target.Ingress, func(r networkingv1.NetworkPolicyIngressRule) bool {
			return allows(r.From, r.Ports, partyOf(flow.from), flow.port)
		})
		if (leaves && arrives) != flow.want {
			t.Errorf("%+v: leaves %v, arrives %v", flow, leaves, arrives)
		}
	}
}
