package explain_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

func annotated(annotations, resources string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {%s}}, spec: %s}", annotations, limits(resources))
}

// livePod is a pod of the cluster, of which the scheduler has said something.
func livePod(t *testing.T, document, said string) *corev1.Pod {
	written := read(t, document).Workloads[0]
	p := &corev1.Pod{Spec: written.Spec}
	p.Namespace, p.Name, p.UID, p.Annotations = written.Namespace, written.Name, "uid", written.Annotations
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: said}}
	return p
}

func TestASizeIsJudgedAsItsClaim(t *testing.T) {
	s := newSite(t, "L4:1")
	s.hold("n1", "held", wanting("shared.gpu@", "", "capacity: {requests: {memory: 12Gi}}"))
	for name, c := range map[string]struct {
		annotations, limits string
		verdict             explain.Verdict
		text, fixes         string
	}{
		"Kerf's":          {"", "kerf.dev/gpu-memory: 8Gi", explain.Fits, "", ""},
		"HAMi's":          {"", "nvidia.com/gpu: 1, nvidia.com/gpumem: 3000", explain.Fits, "", ""},
		"KAI's":           {"gpu-fraction: '0.25'", "", explain.Fits, "", ""},
		"a renamed share": {"", "nvidia.com/gpu.shared: 1", explain.Fits, "", ""},
		"a warning":       {"", "kerf.dev/gpu-memory: 8G", explain.Fits, "you may mean 8Gi", ""},
		"an error":        {"", "kerf.dev/gpu-compute: 50", explain.DoesNotFit, "Kerf refuses the pod: container main: kerf.dev/gpu-compute says nothing of memory", ""},
		"no room":         {"", "kerf.dev/gpu-memory: 16Gi", explain.DoesNotFit, "", "10Gi\nmove held from n1"},
		"no room, HAMi's": {"", "nvidia.com/gpumem: 16000", explain.DoesNotFit, "", "10240\nmove held from n1"},
		"no room, KAI's":  {"gpu-memory: '16000'", "", explain.DoesNotFit, "", "10240\nmove held from n1"},
		"too large":       {"", "kerf.dev/gpu-memory: 40Gi", explain.DoesNotFit, "no GPU has 40Gi of memory. The largest is the NVIDIA L4", "10Gi"},
		"isolated":        {"kerf.dev/isolation: required", "kerf.dev/gpu-memory: 8Gi", explain.DoesNotFit, "", "move held from n1"},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			result := s.explain(annotated(c.annotations, c.limits)).Results[0]
			expect(t, "verdict, for "+result.Reason, result.Verdict, c.verdict)
			expectIn(t, c.text, append(result.Mistakes, result.Reason)...)
			expect(t, "fixes", brief(result.Fixes), c.fixes)
		})
	}
	s.t = t
	strict := "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {kerf.dev/isolation: required}}}"
	expect(t, "verdict in a namespace that demands isolation", s.explain(strict, annotated("", "kerf.dev/gpu-memory: 8Gi")).Verdict, explain.DoesNotFit)
	expect(t, "replicas placed", s.explain(workload("Deployment", "d", "replicas: 3", limits("kerf.dev/gpu-memory: 4Gi"))).Together.Placed, 2)
}

func TestALivePodWithASize(t *testing.T) {
	s := newSite(t, "L4:1")
	p := livePod(t, annotated("", "kerf.dev/gpu-memory: 40Gi"), "")
	report, err := s.cluster().Pod(t.Context(), p)
	must(t, err)
	expectIn(t, "its size does not become a claim", report.Results[0].Reason)

	translation, err := sizing.Translate(p, sizing.Cluster{Driver: driver, TimeSlicing: true})
	must(t, err)
	made := read(t, claim("p-gpu", "")).Claims[0]
	made.UID, made.Spec = "claim", translation.Template.Spec.Spec
	s.Claims, p.Status.ResourceClaimStatuses = append(s.Claims, made), []corev1.PodResourceClaimStatus{{Name: sizing.ClaimName, ResourceClaimName: &made.Name}}
	report, err = s.cluster().Pod(t.Context(), p)
	must(t, err)
	expectIn(t, "no GPU has 40Gi", report.Results[0].Reason)
	expect(t, "fixes", brief(report.Results[0].Fixes), "22Gi")
	expectIn(t, "A pod's size cannot be edited", report.Results[0].Notes...)
}
