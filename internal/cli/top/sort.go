package top

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/utils/ptr"
)

// ByName is the order of a table as it is read.
const ByName = "name"

var orders = map[string]func(a, b Row) int{
	ByName:        func(Row, Row) int { return 0 },
	"node":        func(a, b Row) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Device, b.Device)) },
	"allocated":   func(a, b Row) int { return largestFirst(a.AllocatedGPUs, b.AllocatedGPUs) },
	"busy":        func(a, b Row) int { return largestFirst(a.BusyGPUs, b.BusyGPUs) },
	"utilization": func(a, b Row) int { return largestFirst(a.UtilizationRatio, b.UtilizationRatio) },
	"memory":      func(a, b Row) int { return largestFirst(a.MemoryUsedBytes, b.MemoryUsedBytes) },
	"idle":        func(a, b Row) int { return largestFirst(a.IdleSeconds, b.IdleSeconds) },
}

// Orders lists what Sort takes.
func Orders() []string { return slices.Sorted(maps.Keys(orders)) }

// Sort puts the rows in one of the Orders. Unknown figures come last.
func (t *Table) Sort(order string) {
	slices.SortFunc(t.Claims, func(a, b Row) int {
		return cmp.Or(orders[order](a, b), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Device, b.Device))
	})
}

func largestFirst[T int64 | float64](a, b *T) int {
	return cmp.Compare(ptr.Deref(b, -1), ptr.Deref(a, -1))
}
