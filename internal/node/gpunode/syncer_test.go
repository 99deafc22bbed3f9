package gpunode

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// policyList answers every request with a list of that many GPUPolicies, at most one.
type policyList int

func (n policyList) RoundTrip(*http.Request) (*http.Response, error) {
	body := `{"apiVersion": "kerf.dev/v1alpha1", "kind": "GPUPolicyList", "items": [` + strings.Repeat("{}", int(n)) + `]}`
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func newTestSyncer(t *testing.T, policies policyList, controller bool, labels map[string]string) *Syncer {
	t.Helper()
	client := fake.NewSimpleClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: labels}})
	if controller {
		if err := client.Tracker().Add(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "kerf", Name: "kerf-controller"}}); err != nil {
			t.Fatal(err)
		}
	}
	s, err := NewSyncer(New(), &rest.Config{Host: "http://api.invalid", Transport: policies}, client.CoreV1(), "", "node", func() {})
	if err != nil {
		t.Fatal(err)
	}
	s.install = installation{apps: client.AppsV1(), namespace: "kerf"}
	s.inUse.install = s.install
	return s
}

func TestWhenAGPUIsOfferedWithoutAPlan(t *testing.T) {
	type result struct{ Offered, Waiting, Notice bool }
	for name, test := range map[string]struct {
		policies    policyList
		controller  bool
		missingLong bool
		want        result
	}{
		"no policies":                       {controller: true, want: result{Offered: true}},
		"a controller will plan it":         {policies: 1, controller: true, want: result{Waiting: true}},
		"a controller may be on its way":    {policies: 1, want: result{Waiting: true}},
		"no controller at the second check": {policies: 1, missingLong: true, want: result{Offered: true, Notice: true}},
		"a controller has come":             {policies: 1, controller: true, missingLong: true, want: result{Waiting: true}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestSyncer(t, test.policies, test.controller, nil)
			if test.missingLong {
				s.policies.orphanedSince = time.Now().Add(-recheck)
			}
			s.Report(v1alpha1.GPUNodeStatus{GPUs: []v1alpha1.GPUStatus{{UUID: testGPU.UUID}}})
			if err := s.admitUnplanned(t.Context(), nil); err != nil {
				t.Fatal(err)
			}
			got := result{!s.plan.For(testGPU, true, nil).Withheld, s.Waiting(), len(s.policies.addNotice(v1alpha1.GPUNodeStatus{}).Notices) > 0}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhenTheNodeIsLabelledInUse(t *testing.T) {
	idle := &v1alpha1.GPUNodeStatus{}
	for name, test := range map[string]struct {
		status                          *v1alpha1.GPUNodeStatus
		allocated, controller, idleLong bool
		labelled, want                  bool
	}{
		"nothing known yet":                  {labelled: true, idleLong: true, want: true},
		"a prepared claim":                   {status: &v1alpha1.GPUNodeStatus{Summary: v1alpha1.Summary{Claims: 1}}, want: true},
		"a claim that cannot be prepared":    {status: &v1alpha1.GPUNodeStatus{Unservable: []v1alpha1.UnservableClaim{{}}}, want: true},
		"an allocated claim":                 {status: idle, allocated: true, controller: true, want: true},
		"an allocation that nobody will end": {status: idle, allocated: true},
		"just idle":                          {status: idle, labelled: true, want: true},
		"idle for long":                      {status: idle, labelled: true, idleLong: true},
	} {
		t.Run(name, func(t *testing.T) {
			labels := map[string]string{}
			if test.labelled {
				labels[v1alpha1.InUseLabel] = "true"
			}
			s := newTestSyncer(t, 0, test.controller, labels)
			s.status.Store(test.status)
			if test.allocated {
				s.watched.Store(&v1alpha1.GPUNode{Spec: v1alpha1.GPUNodeSpec{Allocations: []v1alpha1.Allocation{{}}}})
			}
			if test.idleLong {
				s.inUse.idleSince = time.Now().Add(-linger)
			}
			if _, err := s.inUse.sync(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}}); err != nil {
				t.Fatal(err)
			}
			node, err := s.nodes.Get(t.Context(), "node", metav1.GetOptions{})
			if err != nil || metav1.HasLabel(node.ObjectMeta, v1alpha1.InUseLabel) != test.want {
				t.Errorf("the labels are %v: %v", node.Labels, err)
			}
		})
	}
}
