package review

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func decode[Object any](t testing.TB, format string, args ...any) *Object {
	t.Helper()
	object := new(Object)
	testcheck.Must(t, yaml.UnmarshalStrict([]byte("{"+fmt.Sprintf(format, args...)+"}"), object))
	return object
}

// node is in the zone that its name starts with.
func node(t testing.TB, name string) *corev1.Node {
	return decode[corev1.Node](t, `metadata: {name: %[1]s, labels: {host: %[1]s, zone: %[2]s}}, status: {allocatable: {pods: 110}}`, name, name[:1])
}

// pod is of the app that its name starts with.
func pod(t testing.TB, name, node, spec string) *corev1.Pod {
	return decode[corev1.Pod](t, `metadata: {namespace: team, name: %[1]s, uid: %[1]s, labels: {app: %[2]s}}, spec: {nodeName: %[3]q, %[4]s}`, name, name[:1], node, spec)
}

func newReviewer(t testing.TB, objects ...runtime.Object) *reviewer {
	metrics.Register()
	client := fake.NewSimpleClientset(objects...)
	factory := informers.NewSharedInformerFactory(client, 0)
	handle, err := frameworkruntime.NewFramework(t.Context(), nil, nil, frameworkruntime.WithClientSet(client), frameworkruntime.WithInformerFactory(factory),
		frameworkruntime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(factory.Storage().V1().CSINodes().Lister())))
	testcheck.Must(t, err)
	filters, err := newFilters(t.Context(), handle)
	testcheck.Must(t, err)
	factory.Start(t.Context().Done())
	return &reviewer{filters: filters}
}

func required(kind, app, key string) string {
	return fmt.Sprintf(`affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}`, kind, key, app)
}

const (
	port   = `containers: [{ports: [{hostPort: 80}]}]`
	spread = `topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: w}}}]`
)

func TestTrials(t *testing.T) {
	nodes := []string{"a1", "a2", "b1", "b2"}
	for name, c := range map[string]struct {
		// pods have their node and their spec.
		pods  map[string][2]string
		moves string
		// want has each refused pod, with the nodes that refuse it.
		want []string
	}{
		"the old pod does not repel its replacement": {
			map[string][2]string{"w": {"a1", required("podAntiAffinity", "w", "zone")}}, `{pod: team/w, to: a2}`, nil,
		},
		"an earlier replacement counts": {
			map[string][2]string{"w1": {"a1", spread}, "w2": {"a1", spread}}, `{pod: team/w1, to: b1, turn: 0}, {pod: team/w2, to: b1, turn: 1}`, []string{"team/w2 b1 b2"},
		},
		"so does a replica whose turn has not come": {
			map[string][2]string{"w1": {"a1", spread}, "w2": {"a1", spread}}, `{pod: team/w1, to: a2, turn: 0}, {pod: team/w2, to: b1, turn: 1}`, []string{"team/w1 a2"},
		},
		"two pods that need each other's company move together": {
			map[string][2]string{"client": {"a1", required("podAffinity", "s", "host")}, "server": {"a1"}}, `{pod: team/client, to: b1}, {pod: team/server, to: b1}`, nil,
		},
		"but not apart": {
			map[string][2]string{"client": {"a1", required("podAffinity", "s", "host")}, "server": {"a1"}}, `{pod: team/client, to: b1}, {pod: team/server, to: b2}`, []string{"team/client a2 b1"},
		},
		"a pod stays in the zone of one that requires it": {
			map[string][2]string{"client": {"a2", required("podAffinity", "s", "zone")}, "server": {"a1"}}, `{pod: team/server, to: b1}`, []string{"team/server b1 b2"},
		},
		"unless another serves as well": {
			map[string][2]string{"client": {"a2", required("podAffinity", "s", "zone")}, "server": {"a1"}, "spare": {"a2"}}, `{pod: team/server, to: b1}`, nil,
		},
		"a pending pod gets the port of the pod that leaves": {
			map[string][2]string{"w": {"a1", port}, "pending": {"", port}}, `{pod: team/w, to: b1}, {pod: team/pending, to: a1, turn: 1}`, nil,
		},
		"but not that of one that stays": {
			map[string][2]string{"w": {"a1"}, "x": {"a1", port}, "pending": {"", port}}, `{pod: team/w, to: b1}, {pod: team/pending, to: a1, turn: 1}`, []string{"team/pending a1"},
		},
		"the previewed replacement is judged, not the old pod": {
			map[string][2]string{"w": {"a1"}, "x": {"b1", port}}, `{pod: team/w, to: b1, replacement: {spec: {` + port + `}}}`, []string{"team/w b1"},
		},
		"an unknown pod goes nowhere": {nil, `{pod: team/gone, to: b1}`, []string{"team/gone a1 a2 b1 b2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var objects []runtime.Object
			for _, name := range nodes {
				objects = append(objects, node(t, name))
			}
			for name, p := range c.pods {
				objects = append(objects, pod(t, name, p[0], p[1]))
			}
			// The second trial shows that the first has left no trace.
			spec := decode[v1alpha1.GPUMoveReviewSpec](t, `trials: [{id: first, moves: [%[1]s]}, {id: second, moves: [%[1]s]}]`, c.moves)
			spec.Nodes = nodes
			refusals, err := newReviewer(t, objects...).refusals(t.Context(), spec)
			testcheck.Must(t, err)
			var got []string
			for _, refusal := range refusals {
				words := []string{refusal.Pod}
				for i, name := range nodes {
					if refusal.Refuses(i) {
						words = append(words, name)
					}
				}
				got = append(got, strings.Join(words, " "))
			}
			if diff := cmp.Diff(append(c.want, c.want...), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnswersFollowAChangeOfNodes(t *testing.T) {
	r := newReviewer(t, node(t, "a1"), node(t, "b1"), node(t, "b2"), pod(t, "w", "a1", port), pod(t, "x", "b1", port))
	for _, round := range []struct {
		nodes string
		want  []byte
	}{{"b2, b1", []byte{0b10}}, {"a1, b2, b1", []byte{0b100}}, {"b2", []byte{}}, {"b1, b2", []byte{0b01}}} {
		refusals, err := r.refusals(t.Context(), decode[v1alpha1.GPUMoveReviewSpec](t, `nodes: [%s], trials: [{id: one, moves: [{pod: team/w, to: b1}]}]`, round.nodes))
		if err != nil || len(refusals) != 1 || !cmp.Equal(refusals[0].Nodes, round.want) {
			t.Errorf("with %s: got %v and %v, want the nodes %b", round.nodes, refusals, err, round.want)
		}
	}
}

// BenchmarkFullReview checks the most refused moves that the controller keeps, on 1,000 nodes of 10 pods.
func BenchmarkFullReview(b *testing.B) {
	var objects []runtime.Object
	spec := &v1alpha1.GPUMoveReviewSpec{}
	for i := range 1000 {
		name := fmt.Sprint("a", i)
		objects, spec.Nodes = append(objects, node(b, name), pod(b, "w"+name, name, required("podAntiAffinity", "w", "host"))), append(spec.Nodes, name)
		for j := range 9 {
			objects = append(objects, pod(b, fmt.Sprint("x", name, "-", j), name, ""))
		}
		if i < 600 {
			spec.Trials = append(spec.Trials, *decode[v1alpha1.Trial](b, `id: %[1]s, moves: [{pod: team/w%[1]s, to: a999}]`, name))
		}
	}
	r := newReviewer(b, objects...)
	for b.Loop() {
		r.known = nil
		if refusals, err := r.refusals(b.Context(), spec); err != nil || len(refusals) != len(spec.Trials) {
			b.Fatal(len(refusals), err)
		}
	}
}
