package controller

import (
	"cmp"
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// byNode indexes cached claims by the nodes on which they hold devices.
const byNode = "node"

// nodesOf relies on each node's pool being named after it.
func nodesOf(claim client.Object) []string {
	nodes := sets.New[string]()
	if allocation := claim.(*resourceapi.ResourceClaim).Status.Allocation; allocation != nil {
		for _, result := range allocation.Devices.Results {
			nodes.Insert(result.Pool)
		}
	}
	return nodes.UnsortedList()
}

func requestsForClaim(_ context.Context, claim client.Object) (requests []reconcile.Request) {
	for _, node := range nodesOf(claim) {
		requests = append(requests, request(node))
	}
	return requests
}

func request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// allocationsOn lists the claims that hold devices of a node, by namespace and name.
func allocationsOn(ctx context.Context, cache client.Reader, node string) ([]v1alpha1.Allocation, error) {
	var claims resourceapi.ResourceClaimList
	if err := cache.List(ctx, &claims, client.MatchingFields{byNode: node}); err != nil {
		return nil, err
	}
	var allocations []v1alpha1.Allocation
	for _, claim := range claims.Items {
		devices := sets.New[string]()
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.Pool == node {
				devices.Insert(result.Device)
			}
		}
		allocations = append(allocations, v1alpha1.Allocation{
			ClaimReference: v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			Devices:        sets.List(devices),
			AllocatedAt:    claim.Status.Allocation.AllocationTimestamp,
		})
	}
	slices.SortFunc(allocations, func(a, b v1alpha1.Allocation) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return allocations, nil
}
