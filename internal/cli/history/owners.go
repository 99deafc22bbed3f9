package history

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// Kubernetes makes names of these characters, which spell no words.
const random = `[bcdfghjklmnpqrstvwxz24-9]`

// namings are how each kind names its pods. The first group is the owner's name.
var namings = []struct {
	kind    string
	pattern *regexp.Regexp
}{
	{"ReplicaSet", regexp.MustCompile(`^(.+)-` + random + `{5}$`)},
	{"Job", regexp.MustCompile(`^(.+)-` + random + `{5}$`)},
	{"Job", regexp.MustCompile(`^(.+)-\d+-` + random + `{5}$`)},
	{"DaemonSet", regexp.MustCompile(`^(.+)-` + random + `{5}$`)},
	{"Deployment", regexp.MustCompile(`^(.+)-` + random + `{6,10}-` + random + `{5}$`)},
	{"CronJob", regexp.MustCompile(`^(.+)-\d{8}-` + random + `{5}$`)},
	{"StatefulSet", regexp.MustCompile(`^(.+)-\d+$`)},
}

// owners are the live ones, and kube-state-metrics' for what has gone.
type owners struct {
	live     *Live
	recorded map[Object]Object
}

func (o owners) of(child Object) (Object, bool) {
	if owner, known := o.live.owners[child]; known {
		return owner, true
	}
	if owner, known := o.recorded[child]; known {
		return owner, true
	}
	owner, known := o.live.named[child]
	return owner, known
}

// exists says that an owner was listed, or that a pod tells of it.
func (o owners) exists(owner Object) bool {
	_, named := o.live.named[owner]
	return o.live.Has(owner) || named && !o.live.Lacks(owner)
}

// above goes from a ReplicaSet or Job to what made it.
func (o owners) above(owner Object) Object {
	if above, known := o.of(owner); known && (owner.Kind == "ReplicaSet" || owner.Kind == "Job") {
		return above
	}
	return owner
}

// guess finds a pod's workload if its name fits just one, which exists.
func (o owners) guess(pod Object) (Object, bool) {
	fits := sets.New[Object]()
	for _, naming := range namings {
		if parts := naming.pattern.FindStringSubmatch(pod.Name); parts != nil {
			if owner := (Object{pod.Namespace, naming.kind, parts[1]}); o.exists(owner) {
				fits.Insert(o.above(owner))
			}
		}
	}
	if workload, ok := fits.PopAny(); ok && len(fits) == 0 {
		return workload, true
	}
	return pod, false
}

// group makes the workloads of the pods' uses.
func (h *History) group(ctx context.Context, client *prom.Client, uses map[Object][]Use, live *Live) error {
	namespaces, o := sets.New[string](), owners{live, map[Object]Object{}}
	for pod := range uses {
		namespaces.Insert(pod.Namespace)
	}
	if err := client.EachOwnership(ctx, h.Start, h.End, sets.List(namespaces), func(of prom.Ownership) {
		child := Object{of.Namespace, of.Kind, of.Name}
		if _, known := o.recorded[child]; of.Controlled {
			o.recorded[child] = Object{of.Namespace, of.OwnerKind, of.OwnerName}
		} else if !known {
			o.recorded[child] = child
		}
	}); err != nil {
		return err
	}
	vllm, err := h.vllmPods(ctx, client)
	if err != nil {
		return err
	}
	workloads, ownerOf, unknown := map[Object]*Workload{}, map[Object]Object{}, 0
	for pod, some := range uses {
		owner, known := o.of(pod)
		guessed := false
		if known {
			owner = o.above(owner)
		} else if owner, guessed = o.guess(pod); !guessed {
			unknown++
		}
		if workloads[owner] == nil {
			workloads[owner] = &Workload{Object: owner}
		}
		w := workloads[owner]
		if ownerOf[pod] = owner; guessed {
			w.GuessedPods++
		}
		w.Uses, w.ServesVLLM = append(w.Uses, some...), w.ServesVLLM || vllm.Has(pod)
	}
	h.byPod = map[Object]int{}
	index := map[Object]int{}
	for i, owner := range slices.SortedFunc(maps.Keys(workloads), Object.Compare) {
		slices.SortFunc(workloads[owner].Uses, byLast)
		h.Workloads, index[owner] = append(h.Workloads, *workloads[owner]), i
	}
	for pod, owner := range ownerOf {
		h.byPod[pod] = index[owner]
	}
	if unknown > 0 {
		h.Warnings = append(h.Warnings, fmt.Sprintf("No owner is known for %s, so each is listed by itself. Have Prometheus scrape kube-state-metrics.", plural.Count(unknown, "pod")))
	}
	return nil
}

func (h *History) vllmPods(ctx context.Context, client *prom.Client) (sets.Set[Object], error) {
	pods := sets.New[Object]()
	return pods, client.EachDay(ctx, h.Start, h.End, func(span string) string {
		return fmt.Sprintf("group by (namespace,pod) (last_over_time(%s%s))", client.Selector("vllm:num_requests_running"), span)
	}, func(labels model.Metric) {
		pods.Insert(Object{string(labels["namespace"]), KindPod, string(labels["pod"])})
	})
}
