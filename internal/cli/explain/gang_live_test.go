package explain_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
)

// podGroupClient sends what the fake client cannot answer to a server.
type podGroupClient struct {
	*fake.Clientset
	served kubernetes.Interface
}

func (c podGroupClient) Discovery() discovery.DiscoveryInterfaces { return c.served.Discovery() }

// liveClient has a controller with the levels zone and rack. A PodGroup named 2 has that minMember.
func liveClient(t *testing.T, objects ...runtime.Object) podGroupClient {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		dir, name := path.Split(r.URL.Path)
		refusal := apierrors.NewNotFound(schema.GroupResource{Resource: "podgroups"}, name)
		switch {
		case dir != "/apis/scheduling.x-k8s.io/v1alpha1/namespaces/default/podgroups/" || name == "missing":
		case name == "hidden":
			refusal = apierrors.NewForbidden(schema.GroupResource{Resource: "podgroups"}, name, nil)
		default:
			_, _ = fmt.Fprintf(w, `{"spec": {"minMember": %s}}`, name)
			return
		}
		refusal.ErrStatus.APIVersion, refusal.ErrStatus.Kind = "v1", "Status"
		w.WriteHeader(int(refusal.ErrStatus.Code))
		_ = json.NewEncoder(w).Encode(refusal.ErrStatus)
	}))
	t.Cleanup(server.Close)
	served, err := kubernetes.NewForConfig(&rest.Config{Host: server.URL, QPS: -1})
	must(t, err)
	controller := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "gpus", Name: "kerf-controller"}}
	controller.Spec.Template.Spec.Containers = []corev1.Container{{Args: []string{"--topology-levels=topology.kubernetes.io/zone,rack"}}}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: installed.Plugin}, Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "gpus", Name: installed.Plugin}},
	}
	return podGroupClient{fake.NewClientset(append(objects, controller, binding)...), served}
}

// liveMembers makes a pod with two GPUs for each node. Those without a node wait.
func (s *site) liveMembers(gang, scheduler, said string, nodes ...string) (pods []runtime.Object) {
	for i, node := range nodes {
		p := livePod(s.t, pod(limits(twoGPUs)), said)
		p.Name, p.Spec.NodeName, p.Spec.SchedulerName = fmt.Sprint("train-", i), node, scheduler
		p.UID, p.OwnerReferences = types.UID(p.Name), []metav1.OwnerReference{{UID: "owner", Controller: new(true)}}
		p.Labels, p.Annotations = map[string]string{gangs.CoschedulingLabel: gang}, map[string]string{gangs.RequiredAnnotation: "rack"}
		if node != "" {
			s.hold(node, p.Name, wanting("gpu@", "", "count: 2"))
			p.Status.Phase, p.Status.ExtendedResourceClaimStatus = corev1.PodRunning, &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: p.Name}
		}
		pods = append(pods, p)
	}
	return pods
}

func (s *site) explainLive(client kubernetes.Interface, p runtime.Object) *explain.Result {
	s.t.Helper()
	cluster := s.cluster()
	cluster.SetClient(client)
	report, err := cluster.Pod(s.t.Context(), p.(*corev1.Pod))
	must(s.t, err)
	return report.Results[0]
}

func TestAMembersVerdictIsItsGangs(t *testing.T) {
	const kerf = "kerf-scheduler"
	for name, c := range map[string]struct {
		gang, scheduler, said string
		nodes                 []string
		verdict               explain.Verdict
		texts                 string
	}{
		"fits":            {"2", kerf, "", []string{"", ""}, explain.Fits, "Domain:rack=b|Unchecked:[]"},
		"lacks room":      {"3", kerf, "gang default/3: no", []string{"", "", ""}, explain.DoesNotFit, "room for 2 of 3|Wider:topology.kubernetes.io/zone=z|last said: gang default/3: no|Fixes:[]"},
		"lacks members":   {"3", kerf, "", []string{"", ""}, explain.DoesNotFit, "not all of them exist"},
		"no PodGroup":     {"missing", kerf, "", []string{""}, explain.DoesNotFit, "there is no podgroups.scheduling.x-k8s.io named missing"},
		"hidden PodGroup": {"hidden", kerf, "", []string{"", "", ""}, explain.DoesNotFit, "room for 2 of 3|the PodGroup hidden, which could not be read"},
		"a late member":   {"1", kerf, "", []string{"", "n2"}, explain.DoesNotFit, "its own, a, has room for 0 of 1|pod default/chat]}] MoreNodes:0|IfEmpty:rack=a"},
		"running":         {"2", kerf, "", []string{"n3", "n4"}, explain.Allocated, "Placed:2|Domain:rack=b"},
		"kept for itself": {"2", kerf, "free GPUs are kept for gang default/2.", []string{"", ""}, explain.Fits, "last said: free GPUs"},
		"kept for others": {"2", kerf, "free GPUs are kept for gang team/big.1.", []string{"", ""}, explain.DoesNotFit, "are kept for gang team/big.1 Node"},
		"ignored":         {"3", corev1.DefaultSchedulerName, "", []string{"", "", ""}, explain.Fits, "default-scheduler, which ignores the marker"},
		"Volcano":         {"3", "volcano", "", []string{"", "", ""}, explain.DoesNotFit, "volcano, not kerf-scheduler|sizes.replacedSchedulers"},
	} {
		t.Run(name, func(t *testing.T) {
			s := racks(t)
			s.hold("n1", "chat", wanting("gpu@", ""))
			pods := s.liveMembers(c.gang, c.scheduler, c.said, c.nodes...)
			result := s.explainLive(liveClient(t, pods...), pods[0])
			expect(t, "verdict, for "+result.Reason, result.Verdict, c.verdict)
			expectAll(t, c.texts, result)
		})
	}
}

func TestAMemberWhoseGangIsHiddenIsNotSaidToFit(t *testing.T) {
	s, client := racks(t), liveClient(t)
	client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("pods"), "", nil)
	})
	for said, want := range map[string]explain.Verdict{"": explain.Unknown, "0/4 nodes are available: gang default/2: no room.": explain.DoesNotFit} {
		result := s.explainLive(client, s.liveMembers("2", "kerf-scheduler", said, "")[0])
		expect(t, "verdict", result.Verdict, want)
		expectIn(t, "the other members of its gang", result.Unchecked...)
	}
}

func TestALonePodDoesNotFitOnGPUsKeptForAGang(t *testing.T) {
	report, err := newSite(t, "L4:2").cluster().Pod(t.Context(), livePod(t, pod(limits(twoGPUs)), "0/1 nodes are available: 2 free GPUs are kept for gang team/big. preemption: not eligible."))
	must(t, err)
	expect(t, "verdict", report.Verdict, explain.DoesNotFit)
	expect(t, "reason", report.Results[0].Reason, "the free GPUs that it could use are kept for gang team/big")
}

func TestAWorkloadsGang(t *testing.T) {
	for name, c := range map[string]struct {
		replicas int32
		nodes    []string
		// texts are for each result.
		texts []string
	}{
		"running":     {2, []string{"n3", "n4"}, []string{"Verdict:allocated|Domain:rack=b"}},
		"waiting":     {2, []string{"", ""}, []string{"Gang:<nil>", "Verdict:fits|Domain:rack=a"}},
		"in order":    {2, []string{""}, []string{"podManagementPolicy: Parallel", "not all of them exist", "Verdict:fits|Waiting:2"}},
		"scaled to 0": {0, nil, []string{"Gang:<nil>", "Verdict:fits|Waiting:2|Domain:rack=a"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := racks(t)
			model := s.liveMembers("2", "kerf-scheduler", "", "")[0].(*corev1.Pod)
			set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "train", UID: "owner"}, Spec: appsv1.StatefulSetSpec{
				Replicas: &c.replicas, PodManagementPolicy: appsv1.OrderedReadyPodManagement, Template: corev1.PodTemplateSpec{ObjectMeta: model.ObjectMeta, Spec: model.Spec},
			}}
			client, cluster := liveClient(t, append(s.liveMembers("2", "kerf-scheduler", "", c.nodes...), set)...), s.cluster()
			client.PrependReactor("create", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
				return true, action.(clienttesting.CreateAction).GetObject(), nil
			})
			cluster.SetClient(client)
			read, err := explain.ReadWorkload(t.Context(), client, "StatefulSet", "default", "train")
			must(t, err)
			report, err := cluster.Workload(t.Context(), read)
			must(t, err)
			expect(t, "results", len(report.Results), len(c.texts))
			for i, result := range report.Results[:min(len(report.Results), len(c.texts))] {
				expectAll(t, c.texts[i], result)
			}
		})
	}
}
