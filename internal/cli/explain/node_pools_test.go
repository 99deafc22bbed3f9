package explain_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

func TestWhatNodePoolsDoForAPod(t *testing.T) {
	s := newSite(t, "L4:1")
	s.load(claim("c", wanting("gpu@", "")))
	s.hold("n1", "held", wanting("gpu@", ""))
	p := livePod(t, pod(podSpec("resourceClaimName: c", "")), "")
	for reasons, want := range map[string]struct{ coming, note string }{
		"":                              {},
		"NoNodeRequested NodeRequested": {coming: "said (NodeRequested"},
		"NodeRequested NoNodeRequested": {note: "said (NoNodeRequested"},
	} {
		client, cluster := fake.NewClientset(), s.cluster()
		for i, reason := range strings.Fields(reasons) {
			must(t, client.Tracker().Add(&corev1.Event{
				ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: reason}, InvolvedObject: corev1.ObjectReference{UID: p.UID},
				Reason: reason, Message: "said", LastTimestamp: metav1.Unix(int64(i+1), 0),
			}))
		}
		cluster.SetClient(client)
		report, err := cluster.Pod(t.Context(), p)
		must(t, err)
		result := report.Results[0]
		expect(t, "advice after "+reasons, len(result.Fixes) > 0, want.coming == "")
		expectIn(t, want.coming, result.NodeRequested)
		expectIn(t, want.note, result.Notes...)
	}
}

func TestACountIsNotCalledASize(t *testing.T) {
	s := newSite(t, "L4:1")
	p := livePod(t, annotated("", "nvidia.com/gpu: 2"), "")
	translation, err := sizing.Translate(p, sizing.Cluster{Driver: driver, Counted: map[corev1.ResourceName]string{"nvidia.com/gpu": driver}})
	must(t, err)
	made := read(t, claim("p-gpu", "")).Claims[0]
	made.UID, made.Spec = "claim", translation.Template.Spec.Spec
	s.Claims, p.Status.ResourceClaimStatuses = append(s.Claims, made), []corev1.PodResourceClaimStatus{{Name: sizing.ClaimName, ResourceClaimName: &made.Name}}
	report, err := s.cluster().Pod(t.Context(), p)
	must(t, err)
	expectIn(t, "from the pod's count of GPUs", report.Results[0].Notes...)
}
