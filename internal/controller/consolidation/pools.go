package consolidation

import (
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

// pools keeps a fleet up to date. Slices are large, so it lists only their
// metadata, and reads a node's when one of them has changed.
type pools struct {
	*fleet.Fleet
	api    client.Reader
	driver string
	seen   map[string]seenSlice
	// taintRules are the administrator's DeviceTaintRules, as they were applied to each node.
	taintRules map[string][]resourceapi.DeviceTaintRuleSpec
	// stale outlives a refresh that fails.
	stale sets.Set[string]
}

type seenSlice struct{ node, version string }

func newPools(api client.Reader, driver string) *pools {
	return &pools{
		Fleet: fleet.New(driver, fleet.StoredFeatures), api: api, driver: driver,
		seen: map[string]seenSlice{}, taintRules: map[string][]resourceapi.DeviceTaintRuleSpec{}, stale: sets.New[string](),
	}
}

func (p *pools) refresh(ctx context.Context) error {
	rules, err := p.listRules(ctx)
	if err != nil {
		return err
	}
	versions := map[string]string{}
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(resourceapi.SchemeGroupVersion.WithKind("ResourceSliceList"))
	err = paging.Each(ctx, p.api, list, func(slice *metav1.PartialObjectMetadata) error {
		versions[slice.Name] = slice.ResourceVersion
		return nil
	}, client.MatchingFields{resourceapi.ResourceSliceSelectorDriver: p.driver})
	if err != nil {
		return err
	}
	for name, seen := range p.seen {
		if versions[name] != seen.version || !equality.Semantic.DeepEqual(p.taintRules[seen.node], rulesOn(seen.node, rules)) {
			p.stale.Insert(seen.node)
			delete(p.seen, name)
		}
	}
	for node := range p.stale {
		if err := p.read(ctx, node, rules); err != nil {
			return err
		}
	}
	for name := range versions {
		if _, known := p.seen[name]; !known {
			if err := p.discover(ctx, name, rules); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// discover reads the node of a new slice, which its metadata need not name.
func (p *pools) discover(ctx context.Context, name string, rules []resourceapi.DeviceTaintRuleSpec) error {
	var slice resourceapi.ResourceSlice
	if err := p.api.Get(ctx, client.ObjectKey{Name: name}, &slice); err != nil || slice.Spec.NodeName == nil {
		return err
	}
	return p.read(ctx, *slice.Spec.NodeName, rules)
}

func (p *pools) read(ctx context.Context, node string, rules []resourceapi.DeviceTaintRuleSpec) error {
	var list resourceapi.ResourceSliceList
	err := p.api.List(ctx, &list, client.MatchingFields{resourceapi.ResourceSliceSelectorDriver: p.driver, resourceapi.ResourceSliceSelectorNodeName: node})
	if err != nil {
		return err
	}
	rules = rulesOn(node, rules)
	var pool []*resourceapi.ResourceSlice
	for _, slice := range list.Items {
		fleet.ApplyTaintRules(&slice, rules)
		pool, p.seen[slice.Name] = append(pool, &slice), seenSlice{node, slice.ResourceVersion}
	}
	p.SetPool(node, pool)
	p.stale.Delete(node)
	if p.taintRules[node] = rules; len(rules) == 0 {
		delete(p.taintRules, node)
	}
	return nil
}

// listRules leaves out fences, which are gone before the next step starts.
func (p *pools) listRules(ctx context.Context) (rules []resourceapi.DeviceTaintRuleSpec, err error) {
	err = paging.Each(ctx, p.api, &resourceapi.DeviceTaintRuleList{}, func(rule *resourceapi.DeviceTaintRule) error {
		if selector := rule.Spec.DeviceSelector; selector != nil && ptr.Deref(selector.Driver, p.driver) == p.driver && rule.Spec.Taint.Key != fenceKey {
			rules = append(rules, rule.Spec)
		}
		return nil
	})
	// Kubernetes has them from 1.37.
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	return rules, err
}

func rulesOn(node string, rules []resourceapi.DeviceTaintRuleSpec) []resourceapi.DeviceTaintRuleSpec {
	return slices.DeleteFunc(slices.Clone(rules), func(rule resourceapi.DeviceTaintRuleSpec) bool {
		return ptr.Deref(rule.DeviceSelector.Pool, node) != node
	})
}
