package explain

import (
	"fmt"
	"math"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// ask is a request for devices, or one of its alternatives.
type ask = resourceapi.ExactDeviceRequest

// funnel is how an ask narrows down the devices.
type funnel struct {
	stages []stage
	// selected pass the class and the selectors, suited also taints and amounts.
	selected, suited, free selection
	// failed are those on which a selector ends in an error.
	failed selection
	// taints are those that excluded a device.
	taints []resourceapi.DeviceTaint
}

type stage struct {
	Step
	// in reached the stage.
	in selection
	// selector is the index of a clause's. One that has bad syntax has no clause.
	selector int
	clause   *clause
}

func (f *funnel) steps() []Step {
	steps := []Step{}
	for _, s := range f.stages {
		steps = append(steps, s.Step)
	}
	return steps
}

// stuck is the index of the first stage, short of the last, that fails or leaves nothing.
func (f *funnel) stuck() (int, bool) {
	i := slices.IndexFunc(f.stages, func(s stage) bool { return s.Error != "" || s.Left == 0 && s.Kind != FreeStep })
	if i < 0 {
		return len(f.stages), false
	}
	return i, true
}

// progress grows as an ask gets stuck later, or at the same stage without an error.
func (f *funnel) progress() int {
	switch i, stuck := f.stuck(); {
	case !stuck:
		return math.MaxInt
	case f.stages[i].Error != "":
		return 2 * i
	default:
		return 2*i + 1
	}
}

// errorless says that the funnel is not stuck at an error.
func (f *funnel) errorless() bool {
	i, stuck := f.stuck()
	return !stuck || f.stages[i].Error == ""
}

func (f *funnel) pass(s stage, left selection) {
	s.in, s.Left = f.suited, left.count()
	f.stages, f.suited = append(f.stages, s), left
}

// sift runs an ask's tests. Without a class, it starts from every device.
func (w *World) sift(a ask, nodes []*node) *funnel {
	all := w.everythingOn(nodes)
	f := &funnel{failed: make(selection, len(all))}
	f.pass(stage{Step: Step{Kind: AllStep, Text: "devices on " + plural.Count(len(w.nodesOf(all)), "node")}}, all)
	if a.DeviceClassName != "" {
		w.siftByClass(f, a.DeviceClassName)
	}
	for i, expression := range expressionsOf(a.Selectors) {
		if !sharing.Added(w.Driver, expression) {
			w.siftBySelector(f, i, expression)
		}
	}
	terms := w.siftByConfig(f, a)
	f.selected = f.suited

	tolerated := w.offered(ask{Tolerations: a.Tolerations}).devices
	if f.taints = w.taintsOn(f.selected.minus(tolerated)); len(f.taints) > 0 {
		f.pass(stage{Step: Step{Kind: TaintStep, Text: "without the taint " + listed(taintKeys(f.taints), 3)}}, f.suited.and(tolerated))
	}
	offered := w.offered(ask{Tolerations: a.Tolerations, Capacity: a.Capacity, Selectors: terms})
	if amounts := amountsOf(a); len(amounts) > 0 {
		f.pass(stage{Step: Step{Kind: CapacityStep, Text: "large enough for " + amounts.String()}}, f.suited.and(offered.devices))
	}
	f.free = make(selection, len(all))
	for i, c := range w.cards {
		f.free[i] = f.suited[i] & c.Usable(offered.offers[i])
	}
	f.stages = append(f.stages, stage{Step: Step{Kind: FreeStep, Text: "free", Left: f.free.count()}, in: f.suited})
	return f
}

func (w *World) siftByClass(f *funnel, name string) {
	s, left := stage{Step: Step{Kind: ClassStep, Text: "of class " + name}}, f.suited
	class := w.Classes[name]
	if class == nil {
		s.Error = "there is no such class"
		f.pass(s, make(selection, len(left)))
		return
	}
	for _, expression := range expressionsOf(class.Spec.Selectors) {
		matched, failed, err := w.filter(left, expression)
		if left, f.failed = matched, f.failed.or(failed); err != nil {
			s.Error = err.Error()
		}
	}
	f.pass(s, left)
}

func (w *World) siftBySelector(f *funnel, index int, expression string) {
	root := parse(expression)
	if root == nil {
		matched, _, err := w.filter(f.suited, expression)
		f.pass(stage{Step: Step{Kind: ClauseStep, Text: strings.Join(strings.Fields(expression), " "), Error: fmt.Sprint(err)}, selector: index}, matched)
		return
	}
	// In CEL an error counts only if no other term of the && is false, even a later one.
	type failure struct {
		on  selection
		err error
	}
	failures, undecided := map[int]failure{}, f.suited
	for _, c := range clausesOf(root) {
		s := stage{Step: Step{Kind: ClauseStep, Text: spell(c.Expr)}, selector: index, clause: &c}
		matched, failed, err := w.filter(undecided, c.standalone())
		if w.compile(c.standalone()).refused != nil {
			s.Error = err.Error()
		} else if err != nil {
			failures[len(f.stages)] = failure{failed, err}
		}
		undecided = matched.or(failed)
		f.pass(s, f.suited.and(matched))
	}
	failed := undecided.minus(f.suited)
	f.failed = f.failed.or(failed)
	for i, failure := range failures {
		if n := failure.on.and(failed).count(); n > 0 {
			f.stages[i].Error = fmt.Sprintf("%v, on %s", failure.err, plural.Count(n, "device"))
		}
	}
}

type offers struct {
	devices selection
	offers  []placement.Offer
}

// offered leaves it to upstream's allocator, by way of the fleet, what taints and amounts mean.
func (w *World) offered(a ask) offers {
	a.DeviceClassName, a.AllocationMode, a.Count = "all", resourceapi.DeviceAllocationModeExactCount, 1
	everything := fleet.Classes{"all": {Spec: resourceapi.DeviceClassSpec{Selectors: fleet.Selectors(fmt.Sprintf("device.driver == %q", w.Driver))}}}
	o := offers{make(selection, len(w.cards)), make([]placement.Offer, len(w.cards))}
	if r, err := w.fleet.Request([]resourceapi.DeviceClaim{fleet.ClaimFor(a)}, everything); err == nil {
		for i, c := range w.cards {
			o.offers[i] = r.Needs[0].Selector.Offer(c.Hardware)
			o.devices[i] = o.offers[i].Devices
		}
	}
	return o
}

func (w *World) taintsOn(s selection) (taints []resourceapi.DeviceTaint) {
	for device := range w.samples(s) {
		for _, taint := range device.Taints {
			if taint.Effect != resourceapi.DeviceTaintEffectNone {
				taints = append(taints, taint)
			}
		}
	}
	return taints
}

func taintKeys(taints []resourceapi.DeviceTaint) []string {
	keys := sets.New[string]()
	for _, taint := range taints {
		keys.Insert(taint.Key)
	}
	return sets.List(keys)
}

func expressionsOf(selectors []resourceapi.DeviceSelector) []string {
	expressions := make([]string, len(selectors))
	for i, selector := range selectors {
		if selector.CEL != nil {
			expressions[i] = selector.CEL.Expression
		}
	}
	return expressions
}

func amountsOf(a ask) Amounts {
	if a.Capacity == nil {
		return nil
	}
	return a.Capacity.Requests
}
