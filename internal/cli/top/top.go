// Package top does the work of kerf top: it compares what each claim uses now with
// what it was allocated.
package top

import (
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

// State says whether a node has given figures for a device.
type State string

// The states.
const (
	Prepared    State = "prepared"
	NotPrepared State = "notPrepared"
	NoAnswer    State = "noAnswer"
)

// Table is the answer.
type Table struct {
	Claims []Row `json:"claims"`
	Total  Total `json:"total"`
	// SilentNodes are those of the claims' nodes that did not answer.
	SilentNodes []SilentNode `json:"silentNodes"`
}

// SilentNode is a node that did not answer.
type SilentNode struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Row is one device of an allocated claim. A figure that is unknown is nil.
type Row struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Node      string   `json:"node"`
	Device    string   `json:"device"`
	Pods      []string `json:"pods"`
	State     State    `json:"state"`

	// AllocatedGPUs and BusyGPUs are parts of the whole GPU.
	AllocatedGPUs *float64 `json:"allocatedGPUs,omitempty"`
	BusyGPUs      *float64 `json:"busyGPUs,omitempty"`
	// UtilizationRatio is of the partition, or else of the whole GPU.
	UtilizationRatio     *float64 `json:"utilizationRatio,omitempty"`
	MemoryUsedBytes      *int64   `json:"memoryUsedBytes,omitempty"`
	MemoryAllocatedBytes *int64   `json:"memoryAllocatedBytes,omitempty"`
	IdleSeconds          *float64 `json:"idleSeconds,omitempty"`
}

// Total sums each figure over the rows that have it, and is nil if none does.
type Total struct {
	Claims        int      `json:"claims"`
	Devices       int      `json:"devices"`
	AllocatedGPUs *float64 `json:"allocatedGPUs,omitempty"`
	BusyGPUs      *float64 `json:"busyGPUs,omitempty"`
	// UnmeasuredDevices counts the rows that BusyGPUs leaves out.
	UnmeasuredDevices    int    `json:"unmeasuredDevices"`
	MemoryUsedBytes      *int64 `json:"memoryUsedBytes,omitempty"`
	MemoryAllocatedBytes *int64 `json:"memoryAllocatedBytes,omitempty"`
}

// Scope says which claims to show.
type Scope struct {
	Driver string
	// Namespace is empty for all.
	Namespace string
}

// Read asks only the nodes on which the claims hold devices.
func Read(ctx context.Context, client kubernetes.Interface, scope Scope) (*Table, error) {
	var claims []*resourceapi.ResourceClaim
	nodes := sets.New[string]()
	err := snapshot.Each(ctx, client.ResourceV1().ResourceClaims(scope.Namespace).List, metav1.ListOptions{}, func(claim *resourceapi.ResourceClaim) {
		claims = append(claims, claim)
		for _, held := range devices(claim, scope.Driver) {
			nodes.Insert(held.node)
		}
	})
	if err != nil {
		return nil, err
	}
	usage, err := nodeusage.ReadNodes(ctx, client, scope.Driver, sets.List(nodes))
	if err != nil {
		return nil, err
	}
	return join(scope.Driver, claims, usage), nil
}

type device struct{ node, name string }

// devices names a device once, however many shares of it the claim has.
func devices(claim *resourceapi.ResourceClaim, driver string) (held []device) {
	for _, result := range fleet.Held(claim) {
		if d := (device{result.Pool, result.Device}); result.Driver == driver && !slices.Contains(held, d) {
			held = append(held, d)
		}
	}
	return held
}

func join(driver string, claims []*resourceapi.ResourceClaim, usage nodeusage.Usage) *Table {
	t := &Table{Claims: []Row{}, SilentNodes: []SilentNode{}}
	for _, claim := range claims {
		held := devices(claim, driver)
		t.Total.Claims += min(1, len(held))
		for _, d := range held {
			t.add(newRow(claim, d, usage))
		}
	}
	for _, node := range sets.List(sets.KeySet(usage.Silent)) {
		t.SilentNodes = append(t.SilentNodes, SilentNode{node, usage.Silent[node]})
	}
	t.Sort(ByName)
	return t
}

func newRow(claim *resourceapi.ResourceClaim, d device, usage nodeusage.Usage) Row {
	row := Row{Namespace: claim.Namespace, Name: claim.Name, Node: d.node, Device: d.name, Pods: []string{}, State: NoAnswer}
	for _, consumer := range claim.Status.ReservedFor {
		name := consumer.Name
		if consumer.Resource != "pods" {
			name = consumer.Resource + "/" + name
		}
		row.Pods = append(row.Pods, name)
	}
	slices.Sort(row.Pods)
	node, answered := usage.Nodes[d.node]
	if !answered {
		return row
	}
	i := slices.IndexFunc(node.Claims, func(c report.Claim) bool { return c.UID == claim.UID && c.Device == d.name })
	if i < 0 {
		row.State = NotPrepared
		return row
	}
	use := node.Claims[i]
	row.State, row.AllocatedGPUs, row.BusyGPUs, row.UtilizationRatio = Prepared, &use.AllocatedRatio, use.BusyRatio, use.UtilizationRatio
	row.MemoryUsedBytes, row.IdleSeconds = use.MemoryUsedBytes, use.IdleSeconds
	if use.MemoryAllocatedBytes > 0 {
		row.MemoryAllocatedBytes = &use.MemoryAllocatedBytes
	}
	return row
}

func (t *Table) add(row Row) {
	t.Claims = append(t.Claims, row)
	t.Total.Devices++
	if row.BusyGPUs == nil {
		t.Total.UnmeasuredDevices++
	}
	t.Total.AllocatedGPUs = sumOfKnown(t.Total.AllocatedGPUs, row.AllocatedGPUs)
	t.Total.BusyGPUs = sumOfKnown(t.Total.BusyGPUs, row.BusyGPUs)
	t.Total.MemoryUsedBytes = sumOfKnown(t.Total.MemoryUsedBytes, row.MemoryUsedBytes)
	t.Total.MemoryAllocatedBytes = sumOfKnown(t.Total.MemoryAllocatedBytes, row.MemoryAllocatedBytes)
}

func sumOfKnown[T int64 | float64](sum, term *T) *T {
	switch {
	case term == nil:
		return sum
	case sum == nil:
		return term
	}
	return new(*sum + *term)
}
