package cost

import (
	"context"
	"regexp"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

const (
	kindPod   = "Pod"
	kindClaim = "ResourceClaim"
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
	return o, p.EachOwnership(ctx, window.from, window.to, namespaces, o.add)
}

func (o owners) add(of prom.Ownership) {
	child := object{of.Namespace, of.Kind, of.Name}
	owner, controlled := child, of.Controlled
	if controlled {
		owner.kind, owner.name = of.OwnerKind, of.OwnerName
	}
	if _, known := o.byName[child]; controlled || !known {
		o.byName[child] = owner
	}
	if uid := of.UID; uid != "" && of.Kind == kindPod {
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
