package cost

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
)

const (
	kindPod   = "Pod"
	kindClaim = "ResourceClaim"

	namespacesPerQuery = 50
)

// A claim that is made from a template is named POD-REQUEST-XXXXX, with these characters at the end.
var generatedClaim = regexp.MustCompile(`^(.+)-[bcdfghjklmnpqrstvwxz24-9]{5}$`)

type object struct{ namespace, kind, name string }

func (o object) String() string { return o.namespace + "/" + o.kind + "/" + o.name }

// owners is what kube-state-metrics knows. An object without a controller is its own owner.
type owners struct {
	byName map[object]object
	// byUID tells apart the pods that had one name.
	byUID map[string]object
}

func (p *prometheus) owners(ctx context.Context, window span, namespaces []string) (owners, error) {
	o := owners{map[object]object{}, map[string]object{}}
	for _, day := range window.days() {
		for some := range slices.Chunk(namespaces, namespacesPerQuery) {
			of := func(kind, metric string, name model.LabelName) query {
				return query{
					fmt.Sprintf("group by (namespace,%s,uid,owner_kind,owner_name,owner_is_controller) (last_over_time(%s%s))",
						name, p.selector(metric, oneOf("namespace", some)), day.selector()),
					func(metric model.Metric, _ int, _ float64) { o.add(kind, name, metric) },
				}
			}
			if err := p.evaluate(ctx, run{day}, of(kindPod, "kube_pod_owner", "pod"),
				of("ReplicaSet", "kube_replicaset_owner", "replicaset"), of("Job", "kube_job_owner", "job_name")); err != nil {
				return o, err
			}
		}
	}
	return o, nil
}

func (o owners) add(kind string, name model.LabelName, metric model.Metric) {
	child := object{string(metric["namespace"]), kind, string(metric[name])}
	owner, controlled := child, metric["owner_is_controller"] == "true"
	if controlled {
		owner.kind, owner.name = string(metric["owner_kind"]), string(metric["owner_name"])
	}
	if _, known := o.byName[child]; controlled || !known {
		o.byName[child] = owner
	}
	if uid := string(metric["uid"]); uid != "" && kind == kindPod {
		if _, known := o.byUID[uid]; controlled || !known {
			o.byUID[uid] = owner
		}
	}
}

// workload returns the topmost known owner, and whether kube-state-metrics knows the holder.
func (o owners) workload(h holder) (object, bool) {
	if h.claim != "" {
		if h.name = o.podOfClaim(h); h.name == "" {
			return object{h.namespace, kindClaim, h.claim}, false
		}
	}
	self := object{h.namespace, kindPod, h.name}
	owner, known := o.byUID[h.uid]
	if !known {
		if owner, known = o.byName[self]; !known {
			return self, false
		}
	}
	if above, ok := o.byName[owner]; ok && owner.kind != kindPod {
		return above, true
	}
	return owner, true
}

// podOfClaim finds the pod of a claim that came and went between two scrapes, if its name fits one pod only.
func (o owners) podOfClaim(h holder) (found string) {
	parts := generatedClaim.FindStringSubmatch(h.claim)
	if parts == nil {
		return ""
	}
	for name := parts[1]; strings.Contains(name, "-"); {
		name = name[:strings.LastIndex(name, "-")]
		if _, ok := o.byName[object{h.namespace, kindPod, name}]; ok {
			if found != "" {
				return ""
			}
			found = name
		}
	}
	return found
}
