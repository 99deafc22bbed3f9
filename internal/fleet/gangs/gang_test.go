package gangs

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func podsOf(t *testing.T, manifests ...string) (pods []*corev1.Pod) {
	for _, manifest := range manifests {
		pod := &corev1.Pod{}
		testcheck.Must(t, yaml.UnmarshalStrict([]byte("{"+manifest+"}"), pod))
		pods = append(pods, pod)
	}
	return pods
}

func TestEachMarkerNamesAGang(t *testing.T) {
	for manifest, want := range map[string]Kind{
		`spec: {schedulingGroup: {podGroupName: a}}, metadata: {labels: {scheduling.x-k8s.io/pod-group: b}}`: Kubernetes,
		`metadata: {labels: {scheduling.x-k8s.io/pod-group: a}}`:                                             Coscheduling,
		`metadata: {annotations: {scheduling.k8s.io/group-name: " a"}}`:                                      Volcano,
		`metadata: {labels: {kueue.x-k8s.io/pod-group-name: a}}`:                                             Kueue,
		`metadata: {annotations: {kueue.x-k8s.io/pod-group-name: a}}`:                                        Kueue,
	} {
		if key, marked := KeyOf(podsOf(t, manifest)[0]); !marked || key != (Key{Kind: want, Name: "a"}) {
			t.Errorf("%s: got %#v", manifest, key)
		}
	}
	for _, pod := range podsOf(t, ``,
		`metadata: {annotations: {kueue.x-k8s.io/pod-group-name: a, kueue.x-k8s.io/pod-group-serving: "true"}}`,
		`metadata: {annotations: {kueue.x-k8s.io/pod-group-name: a, kueue.x-k8s.io/pod-group-fast-admission: "true"}}`,
	) {
		if key, marked := KeyOf(pod); marked {
			t.Errorf("a pod with %v is in %#v", pod.Annotations, key)
		}
	}
}

func TestWhatKeepsAGangFromStarting(t *testing.T) {
	const (
		waiting = `metadata: {creationTimestamp: "2027-01-02T00:00:00Z", ownerReferences: [{apiVersion: a, kind: a, name: a, uid: job, controller: true}]}`
		running = `spec: {nodeName: a}`
	)
	annotated := func(annotation string) string {
		return `metadata: {name: p, annotations: {kueue.x-k8s.io/` + annotation + `}}`
	}
	two := &Declaration{Min: 2}
	for name, test := range map[string]struct {
		kind     Kind
		declared *Declaration
		pods     []string
		want     string
	}{
		"nothing":                    {Volcano, two, []string{waiting, waiting}, ""},
		"a running member counts":    {Volcano, two, []string{waiting, running}, ""},
		"so does one that succeeded": {Volcano, two, []string{waiting, strings.Replace(waiting, "-02", "-01", 1) + `, status: {phase: Succeeded}`}, ""},
		"but not of an earlier run":  {Volcano, two, []string{waiting, `status: {phase: Succeeded}`}, "not all of them exist"},
		"nor one that is ending":     {Volcano, two, []string{waiting, running + `, metadata: {deletionTimestamp: "2027-01-02T00:00:00Z"}`}, "not all of them exist"},
		"a gate":                     {Volcano, two, []string{waiting, `spec: {schedulingGates: [{name: a}]}`}, "scheduling gates"},
		"two schedulers":             {Volcano, two, []string{waiting, `spec: {schedulerName: a}`}, "two schedulers"},
		"no PodGroup":                {Coscheduling, nil, []string{waiting}, "no podgroups.scheduling.x-k8s.io named g"},
		"a count with spaces":        {Kueue, nil, []string{annotated(`pod-group-total-count: " 1"`)}, ""},
		"a count in words":           {Kueue, nil, []string{annotated(`pod-group-total-count: two`)}, `is "two"; write the number`},
		"two counts":                 {Kueue, nil, []string{annotated(`pod-group-total-count: "1"`), annotated(`pod-group-total-count: "2"`)}, "disagree"},
		"a level with a value":       {Volcano, two, []string{annotated(`podset-required-topology: rack=1`)}, "write the key of one node label"},
		"a tier without a label":     {Volcano, &Declaration{NamesTier: true}, []string{waiting}, "does not read Volcano's tiers"},
		"a tier with one":            {Volcano, &Declaration{NamesTier: true}, []string{annotated(`podset-required-topology: rack`)}, ""},
		"a count as a label":         {Kueue, nil, []string{`metadata: {labels: {kueue.x-k8s.io/pod-group-total-count: "1"}}`}, ""},
		"a misspelt requirement":     {Volcano, two, []string{annotated(`podset-require-topology: rack`)}, "write " + RequiredAnnotation},
		"a requirement as a label":   {Volcano, two, []string{`metadata: {labels: {kueue.x-k8s.io/podset-required-topology: rack}}`}, "make it an annotation"},
		"two required levels":        {Kubernetes, &Declaration{Required: "zone"}, []string{annotated(`podset-required-topology: rack`)}, "both zone and rack"},
	} {
		got := New(Key{Kind: test.kind, Name: "g"}, test.declared, podsOf(t, test.pods...)).Obstacle()
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestRanks(t *testing.T) {
	var got []string
	for _, pod := range ByRank(podsOf(t,
		`metadata: {name: a, labels: {jobset.sigs.k8s.io/job-global-index: "1", batch.kubernetes.io/job-completion-index: "0"}}`,
		`metadata: {name: b, annotations: {batch.kubernetes.io/job-completion-index: "10"}}`,
		`metadata: {name: c, labels: {batch.kubernetes.io/job-completion-index: "9"}}`,
		`metadata: {name: w-10}`, `metadata: {name: w-9}`,
	)) {
		got = append(got, pod.Name)
	}
	if diff := cmp.Diff([]string{"w-9", "w-10", "c", "b", "a"}, got); diff != "" {
		t.Error(diff)
	}
}
