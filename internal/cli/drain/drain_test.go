package drain_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/drain"
	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	first, second = "gpu-0000-3b-00-0", "gpu-0000-5e-00-0"
	replicaSet    = `apiVersion: apps/v1, kind: ReplicaSet, controller: true`
	daemonSet     = `apiVersion: apps/v1, kind: DaemonSet, controller: true`
	nobody        = `apiVersion: v1`
)

// read makes an object from its fields, in YAML's flow style.
func read[T any](t *testing.T, format string, args ...any) *T {
	t.Helper()
	object := new(T)
	testcheck.Must(t, yaml.UnmarshalStrict([]byte("{"+fmt.Sprintf(format, args...)+"}"), object))
	return object
}

// site is a node with two GPUs, and a third that is only on the bus. An evicted pod's claim goes with it.
type site struct {
	*drain.Node
	t       *testing.T
	api     *fake.Clientset
	report  *v1alpha1.GPUNode
	refuses bool
	said    string
	evicted []string
}

func newSite(t *testing.T, annotations string) *site {
	t.Helper()
	s := &site{t: t, api: fake.NewClientset(read[corev1.Node](t, `metadata: {name: one, annotations: {%s}}`, annotations))}
	s.report = read[v1alpha1.GPUNode](t, `status: {notices: [{message: "the GPU at 0000:86:00.0 is on the PCI bus"}],
 gpus: [{name: %s, uuid: GPU-a, attributes: {index: {int: 0}}}, {name: %s, uuid: GPU-b, attributes: {index: {int: 1}}}]}`, first, second)
	s.Node = &drain.Node{
		Name: "one", Driver: "d", Client: s.api, Say: func(line string) { s.said += line + "\n" },
		Report: func(context.Context) (*v1alpha1.GPUNode, error) { return s.report, nil },
	}
	s.api.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		eviction := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction)
		if s.refuses {
			return true, nil, apierrors.NewTooManyRequests("the budget allows none", 0)
		}
		if len(eviction.DeleteOptions.DryRun) > 0 {
			return true, nil, nil
		}
		s.evicted = append(s.evicted, eviction.Name)
		return true, nil, s.api.Tracker().Delete(resourceapi.SchemeGroupVersion.WithResource("resourceclaims"), "a", eviction.Name)
	})
	return s
}

func (s *site) add(object runtime.Object) { testcheck.Must(s.t, s.api.Tracker().Add(object)) }

// run adds a named claim with its pods. The first pod has the claim's name.
func (s *site) run(device, owner, spec string, pods ...string) {
	var reserved string
	for _, pod := range pods {
		reserved += fmt.Sprintf(`{resource: pods, name: %s, uid: %[1]s},`, pod)
		s.add(read[corev1.Pod](s.t, `metadata: {namespace: a, name: %s, uid: %[1]s, ownerReferences: [{%s}]}, spec: {%s}, status: {conditions: [{type: Ready, status: "True"}]}`, pod, owner, spec))
	}
	s.add(read[resourceapi.ResourceClaim](s.t, `metadata: {namespace: a, name: %s, uid: %[1]s},
 status: {allocation: {devices: {results: [{driver: d, pool: one, device: %s}]}}, reservedFor: [%s]}`, pods[0], device, reserved))
}

func (s *site) drains() string {
	node, err := s.api.CoreV1().Nodes().Get(s.t.Context(), "one", metav1.GetOptions{})
	testcheck.Must(s.t, err)
	return fmt.Sprint(leaving.DrainsOf(node))
}

func TestWhatADrainEvicts(t *testing.T) {
	with := func(owner, spec string) func(*site) { return func(s *site) { s.run(first, owner, spec, "q") } }
	const scratch = `volumes: [{name: v, emptyDir: {}}]`
	for name, c := range map[string]struct {
		alter   func(*site)
		options drain.Options
		evicted []string
		// want is part of the error or, without one, of the output.
		want string
	}{
		"a managed pod":       {evicted: []string{"p"}, want: "GPU 0 of one (GPU-a) drained\n"},
		"a dry run":           {options: drain.Options{DryRun: drain.ServerDryRun}, want: "pod a/p evicted (dry run)"},
		"an unmanaged pod":    {alter: with(nobody, ""), want: "--force): a/q; the GPUs stay cordoned, so run this again, or kerf uncordon one --gpu 0"},
		"by force":            {with(nobody, ""), drain.Options{Force: true}, []string{"p", "q"}, ") drained"},
		"an emptyDir":         {alter: with(replicaSet, scratch), want: "--delete-emptydir-data): a/q"},
		"its data given up":   {with(replicaSet, scratch), drain.Options{DeleteEmptyDirData: true}, []string{"p", "q"}, ") drained"},
		"a DaemonSet":         {alter: with(daemonSet, ""), want: "--ignore-daemonsets): a/q"},
		"a DaemonSet ignored": {with(daemonSet, ""), drain.Options{IgnoreDaemonSets: true}, []string{"p"}, "drained, but for the pods of DaemonSets"},
		"admin access":        {evicted: []string{"p"}, want: "claim a/monitor has admin access, and stays"},
		"a budget":            {func(s *site) { s.refuses = true }, drain.Options{Timeout: time.Minute}, nil, "gave up after 1m0s, waiting for pod a/p;"},
		"a budget that would let half of a claim's pods go": {alter: func(s *site) {
			s.run(first, replicaSet, "", "q", "r")
			s.add(read[policyv1.PodDisruptionBudget](s.t, `metadata: {namespace: a, name: half}, spec: {selector: {}}, status: {expectedPods: 2, desiredHealthy: 1}`))
		}, want: "a/q under half"},
		"a plugin that does not withdraw": {alter: func(s *site) {
			s.add(read[resourceapi.ResourceSlice](s.t, `metadata: {name: s}, spec: {devices: [{name: %s}]}`, first))
		}, want: "has not withdrawn the GPUs"},
		"a force-deleted pod's containers": {func(s *site) {
			s.report.Status.GPUs[0].Holders[0].AdminAccess = false
		}, drain.Options{Timeout: time.Minute}, []string{"p"}, "waiting for the node to release claim a/monitor"},
		"a claim that is allocated late": {alter: func(s *site) {
			time.AfterFunc(time.Second, func() { s.run(first, replicaSet, "", "q") })
		}, evicted: []string{"p", "q"}, want: ") drained"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, "")
				s.run(first+"-mig-1g", replicaSet, "", "p")
				s.run(second, nobody, "", "neighbour")
				s.report.Status.GPUs[0].Holders = []v1alpha1.Holder{*read[v1alpha1.Holder](t, `namespace: a, name: monitor, device: %s, adminAccess: true`, first)}
				if c.alter != nil {
					c.alter(s)
				}
				if err := s.Drain(t.Context(), []string{"0"}, c.options); err != nil {
					s.said = err.Error()
				}
				if slices.Sort(s.evicted); !strings.Contains(s.said, c.want) || !slices.Equal(s.evicted, c.evicted) {
					t.Errorf("it evicted %q and said %q, want %q and %q", s.evicted, s.said, c.evicted, c.want)
				}
				if claim, err := s.api.ResourceV1().ResourceClaims("a").Get(t.Context(), "p", metav1.GetOptions{}); err == nil && leaving.ClosedFor(claim) != "" {
					t.Error("the claim was left closed")
				}
			})
		})
	}
}

func TestHowAGPUIsNamed(t *testing.T) {
	const a = "[{GPU-a " + first + "}]"
	for words, want := range map[string]string{
		"0": a, "gpu-A": a, "0000:3b:00.0": a, "00000000:3B:00.0": a, "3b:00.0": a, first: a, "0,GPU-a": a,
		"1,0":     "[{GPU-a " + first + "} {GPU-b " + second + "}]",
		"86:00.0": "[{ gpu-0000-86-00-0}]",
		"0,2":     `node one has no GPU "2"; give an index, a UUID or a PCI address. It has: 0, 1, gpu-0000-86-00-0[]`,
		"":        `node one has no GPU ""; give an index, a UUID or a PCI address. It has: 0, 1, gpu-0000-86-00-0[]`,
	} {
		synctest.Test(t, func(t *testing.T) {
			s, got := newSite(t, ""), ""
			if err := s.Drain(t.Context(), strings.Split(words, ","), drain.Options{}); err != nil {
				got = err.Error()
			}
			if got += s.drains(); got != want {
				t.Errorf("%q: got %s, want %s", words, got, want)
			}
		})
	}
}

func TestWhatUncordonGivesBack(t *testing.T) {
	for name, c := range map[string]struct{ drained, word, said, left string }{
		"a drained GPU":          {drained: "GPU-a", word: "0", said: "GPU 0 of one (GPU-a) uncordoned\n"},
		"its replacement":        {drained: "GPU-old", word: "0", said: "GPU 0 of one (GPU-a) uncordoned\n"},
		"the card that has gone": {drained: "GPU-old", word: "GPU-old", said: first + " of one uncordoned\n"},
		"another GPU":            {"GPU-a", "1", "GPU 1 of one (GPU-b) already uncordoned, but it has a problem: XID 79\n", "[{GPU-a " + first + "}]"},
	} {
		s := newSite(t, "drained.kerf.dev/"+c.drained+": "+first)
		s.report.Status.GPUs[1].Problems = []string{"XID 79"}
		testcheck.Must(t, s.Uncordon(t.Context(), []string{c.word}, drain.NoDryRun))
		if s.said != c.said || s.drains() != cmp.Or(c.left, "[]") {
			t.Errorf("%s: it said %q and left %s", name, s.said, s.drains())
		}
	}
}

func TestADryRunSpendsTheBudget(t *testing.T) {
	for _, dryRun := range []drain.DryRun{drain.ClientDryRun, drain.ServerDryRun} {
		s := newSite(t, "")
		s.run(first, replicaSet, "", "p")
		s.run(first, replicaSet, "", "q")
		s.add(read[policyv1.PodDisruptionBudget](t, `metadata: {namespace: a, name: one}, spec: {selector: {}}, status: {disruptionsAllowed: 1}`))
		testcheck.Must(t, s.Drain(t.Context(), []string{"0"}, drain.Options{DryRun: dryRun}))
		wrote := slices.ContainsFunc(s.api.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() != "get" && a.GetVerb() != "list" })
		if strings.Count(s.said, "evicted") != 1 || strings.Count(s.said, "must wait") != 1 || wrote != (dryRun == drain.ServerDryRun) {
			t.Errorf("dry run %d said %q, and sent changes: %t", dryRun, s.said, wrote)
		}
	}
}

func TestAnInterruptSaysWhatStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "")
		s.refuses = true
		s.run(first, replicaSet, "", "p")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if err := s.Drain(ctx, []string{"0"}, drain.Options{}); !errors.Is(err, drain.ErrInterrupted) || !strings.Contains(err.Error(), "kerf uncordon one --gpu 0") {
			t.Errorf("got %v", err)
		}
	})
}
