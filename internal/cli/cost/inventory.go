package cost

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/prometheus/common/model"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

const nodeGPUs = "kerf_node_gpus"

// stock is the number of a node's GPUs, by model.
type stock map[string]float64

func (s stock) total() (gpus float64) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		gpus += s[name]
	}
	return gpus
}

// change is a value that holds from a time on.
type change[T any] struct {
	from  time.Time
	value T
}

// valueAt returns the zero value before the first change.
func valueAt[T any](changes []change[T], t time.Time) (value T) {
	if i := sort.Search(len(changes), func(i int) bool { return changes[i].from.After(t) }); i > 0 {
		return changes[i-1].value
	}
	return value
}

// inventory is the controller's record of which GPUs existed, whether or not their plugin ran.
type inventory struct {
	window span
	nodes  map[string][]change[stock]
	// blanks are the times in which it lists no node at all.
	blanks []span
}

// listing is one series of the inventory at one time. It has no GPUs if the series ended.
type listing struct {
	time        time.Time
	node, model string
	gpus        float64
}

func (p *prometheus) inventory(ctx context.Context, window span) (*inventory, error) {
	var all []listing
	gpus := func(offset string) string {
		return "max by (node,exported_node,model) (" + p.Selector(nodeGPUs) + offset + ")"
	}
	read := func(expression string, steps run) error {
		return p.evaluate(ctx, steps, query{expression, func(metric model.Metric, step int, value float64) {
			all = append(all, listing{steps[step].to, prom.Label(metric, "node"), string(metric["model"]), value})
		}})
	}
	// It is read whole at the start and at the next full minute, and then only each minute's changes.
	minute := window.from.Truncate(time.Minute).Add(time.Minute)
	for _, at := range []time.Time{window.from, minute} {
		if !at.Before(window.to) {
			break
		}
		for _, earlier := range all {
			all = append(all, listing{at, earlier.node, earlier.model, 0})
		}
		if err := read(gpus(""), run{{at.Add(-time.Minute), at}}); err != nil {
			return nil, err
		}
	}
	changes := fmt.Sprintf("(%[1]s != %[2]s) or (%[1]s unless %[2]s) or 0 * (%[2]s unless %[1]s)", gpus(""), gpus(" offset 1m"))
	for _, day := range (span{minute, window.to.Add(-time.Second).Truncate(time.Minute)}).days() {
		var minutes run
		for from := day.from; from.Before(day.to); from = from.Add(time.Minute) {
			minutes = append(minutes, span{from, from.Add(time.Minute)})
		}
		if err := read(changes, minutes); err != nil {
			return nil, err
		}
	}
	return newInventory(window, all), nil
}

func newInventory(window span, all []listing) *inventory {
	slices.SortStableFunc(all, func(a, b listing) int { return a.time.Compare(b.time) })
	inv := &inventory{window: window, nodes: map[string][]change[stock]{}}
	fleet, blankSince := 0.0, window.from
	endBlank := func(at time.Time) {
		if fleet == 0 && at.After(blankSince) {
			inv.blanks = append(inv.blanks, span{blankSince, at})
		}
	}
	for _, l := range all {
		endBlank(l.time)
		now := stock{}
		maps.Copy(now, valueAt(inv.nodes[l.node], l.time))
		fleet, blankSince = fleet+l.gpus-now[l.model], l.time
		now[l.model] = l.gpus
		inv.nodes[l.node] = append(inv.nodes[l.node], change[stock]{l.time, now})
	}
	endBlank(window.to)
	return inv
}

// blankAt returns the blank that the moment just after t is in.
func (inv *inventory) blankAt(t time.Time) (span, bool) {
	i := sort.Search(len(inv.blanks), func(i int) bool { return inv.blanks[i].to.After(t) })
	if i == len(inv.blanks) || inv.blanks[i].from.After(t) {
		return span{}, false
	}
	return inv.blanks[i], true
}

// at returns a node's GPUs. While the controller was not scraped, those that it lists before and after are taken to have stayed.
func (inv *inventory) at(node string, t time.Time) (gpus stock, known bool) {
	blank, ok := inv.blankAt(t)
	if !ok {
		return valueAt(inv.nodes[node], t), true
	}
	gpus, after := stock{}, valueAt(inv.nodes[node], blank.to)
	for name, before := range valueAt(inv.nodes[node], blank.from.Add(-time.Second)) {
		gpus[name] = min(before, after[name])
	}
	return gpus, gpus.total() > 0
}

// unknown returns the long blanks at the window's edges, which nothing bridges.
func (inv *inventory) unknown() []span {
	return slices.DeleteFunc(slices.Clone(inv.blanks), func(b span) bool {
		return b.length() <= lookback || b.from.After(inv.window.from) && b.to.Before(inv.window.to)
	})
}
