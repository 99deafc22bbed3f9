package measure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/poolstate"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// poolPatience is far longer than a plugin takes to rewrite its slices.
const poolPatience = 30 * time.Second

// board is the one kind of GPU on which a run measures.
type board struct {
	product string
	// sizes are those that the cluster offers. It is nil for a board that an autoscaler has yet to add.
	sizes sets.Set[measurements.Size]
}

func (b board) check(size measurements.Size) error {
	if b.sizes == nil || b.sizes.Has(size) {
		return nil
	}
	return shapeErrorf("no %s in the cluster offers this size; they offer %s", b.product, joinSizes(sets.List(b.sizes)))
}

func joinSizes(sizes []measurements.Size) string { return strings.Trim(fmt.Sprint(sizes), "[]") }

func (r *run) chooseBoard(ctx context.Context) (board, error) {
	offers := map[string]sets.Set[measurements.Size]{}
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorDriver, r.Driver).String()}
	err := snapshot.Each(ctx, r.client.ResourceV1().ResourceSlices().List, options, func(slice *resourceapi.ResourceSlice) {
		for _, device := range slice.Spec.Devices {
			text := func(name resourceapi.QualifiedName) string { return ptr.Deref(device.Attributes[name].StringValue, "") }
			product, size := text("productName"), measurements.Size(text("profile"))
			if gpu.Form(text("type")) == gpu.Whole {
				size = measurements.Whole
			}
			if size != "" {
				if offers[product] == nil {
					offers[product] = sets.New[measurements.Size]()
				}
				offers[product].Insert(size)
			}
		}
	})
	if err != nil {
		return board{}, err
	}
	return pickBoard(offers, r.Board, r.Sizes)
}

// pickBoard takes, of the products that fit a name, the one that offers the most of some sizes.
func pickBoard(offers map[string]sets.Set[measurements.Size], name string, sizes []measurements.Size) (board, error) {
	all := slices.Sorted(maps.Keys(offers))
	named := slices.DeleteFunc(slices.Clone(all), func(product string) bool { return !gpu.IsModel(product, name) })
	if i := slices.IndexFunc(named, func(product string) bool { return gpu.IsModel(name, product) }); i >= 0 {
		named = named[i : i+1]
	}
	offered := func(product string) int { return offers[product].Intersection(sets.New(sizes...)).Len() }
	most := 0
	for _, product := range named {
		most = max(most, offered(product))
	}
	best := slices.DeleteFunc(named, func(product string) bool { return offered(product) < most })
	model, known := gpu.LookupModel(name)
	switch {
	case len(best) == 0 && known:
		return board{product: model.GPU().ProductName}, nil
	case len(all) == 0:
		return board{}, fmt.Errorf("the cluster offers no GPU through Kerf; see kerf doctor, or give --board if an autoscaler will add one")
	case len(best) == 0:
		return board{}, fmt.Errorf("no GPU is a %q; give --board one of: %s", name, strings.Join(all, ", "))
	case most == 0:
		var lists []string
		for _, product := range best {
			lists = append(lists, product+" offers "+joinSizes(sets.List(offers[product])))
		}
		return board{}, fmt.Errorf("none of the sizes is offered; change --sizes, or any GPUPolicy that fixes a layout or limits profiles: %s", strings.Join(lists, "; "))
	case len(best) > 1:
		return board{}, fmt.Errorf("several boards offer these sizes, at different speeds; give --board one of: %s", strings.Join(best, ", "))
	}
	return board{best[0], offers[best[0]]}, nil
}

// tariffOf reads what a running replica was in fact given.
func (r *run) tariffOf(ctx context.Context, pod *corev1.Pod) (fleet.Tariff, error) {
	pool, err := r.poolOf(ctx, pod.Spec.NodeName)
	if err != nil {
		return fleet.Tariff{}, err
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.ResourceClaimName == nil {
			continue
		}
		claim, err := r.client.ResourceV1().ResourceClaims(pod.Namespace).Get(ctx, *status.ResourceClaimName, metav1.GetOptions{})
		if err != nil {
			return fleet.Tariff{}, err
		}
		for _, held := range fleet.HeldOf(r.Driver, claim) {
			if tariff, ok := fleet.TariffIn(pool, held.Device); ok {
				return tariff, nil
			}
		}
	}
	return fleet.Tariff{}, shapeErrorf("the node %s no longer lists the replica's GPU; see kerf doctor", pod.Spec.NodeName)
}

// poolOf waits while a node's slices are being rewritten, or restored after its kubelet has started.
func (r *run) poolOf(ctx context.Context, node string) (pool []resourceapi.ResourceSlice, err error) {
	selector := fields.Set{resourceapi.ResourceSliceSelectorDriver: r.Driver, resourceapi.ResourceSliceSelectorNodeName: node}
	err = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, poolPatience, true, func(ctx context.Context) (bool, error) {
		list, err := r.client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
		if err != nil {
			return false, err
		}
		pool = list.Items
		return len(pool) > 0 && poolstate.Whole(pool), nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return nil, shapeErrorf("the ResourceSlices of the node %s stay incomplete; see kerf doctor", node)
	}
	return pool, err
}
