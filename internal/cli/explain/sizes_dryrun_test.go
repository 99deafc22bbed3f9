package explain_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	fakediscovery "k8s.io/client-go/discovery/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

func TestASizeInADryRun(t *testing.T) {
	const kerfs, hamis = "kerf.dev/gpu-memory: 8Gi", "nvidia.com/gpumem: 3000"
	for name, c := range map[string]struct {
		limits, server, flag string
		webhook              bool
		verdict              explain.Verdict
		reason               string
	}{
		"translated, with no template": {kerfs, "v1.37.2", "", true, explain.Fits, ""},
		"no webhook":                   {hamis, "v1.37.2", "", false, explain.DoesNotFit, "its size does not become a claim"},
		"HAMi's words are not read":    {hamis, "v1.37.2", "--read-hami=false", false, explain.DoesNotFit, "serves the resource nvidia.com/gpumem"},
		"too old for shares":           {kerfs, "v1.36.2", "", true, explain.DoesNotFit, ""},
	} {
		t.Run(name, func(t *testing.T) {
			controller := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "gpus", Name: "kerf-controller"}}
			controller.Spec.Template.Spec.Containers = []corev1.Container{{Args: []string{c.flag}}}
			client := fake.NewClientset(controller, &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: installed.Plugin}, Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "gpus", Name: installed.Plugin}},
			})
			client.Discovery().(*fakediscovery.FakeDiscovery).FakedServerVersion = &version.Info{GitVersion: c.server}
			client.PrependReactor("create", "*", func(action clienttesting.Action) (_ bool, object runtime.Object, err error) {
				object = action.(clienttesting.CreateAction).GetObject()
				if p, isPod := object.(*corev1.Pod); isPod && c.webhook {
					_, err = sizing.Translate(p, sizing.Cluster{Driver: driver})
				}
				return true, object, err
			})
			s := newSite(t, "L4:1")
			s.hold("n1", "held", wanting("shared.gpu@", "", "capacity: {requests: {memory: 1Gi}}"))
			cluster := s.cluster()
			cluster.SetClient(client)
			report, err := cluster.Files(t.Context(), read(t, pod(limits(c.limits))))
			must(t, err)
			expect(t, "verdict, for "+report.Results[0].Reason, report.Verdict, c.verdict)
			expectIn(t, c.reason, report.Results[0].Reason)
		})
	}
}
