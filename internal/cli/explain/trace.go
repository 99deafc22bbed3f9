package explain

import (
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// ExactRequest is a request for devices, or one of the alternatives under firstAvailable.
type ExactRequest = resourceapi.ExactDeviceRequest

// Trace records which devices pass each test of a request, in order.
type Trace struct {
	Stages []Stage
	// Selected pass the class, the selectors and the config, suitable also the taints and capacity requests,
	// and Free are those of them that can be allocated now.
	Selected, suitable, Free Selection
	// Failed are those on which a selector ends in an error.
	Failed Selection
	// Taints are those that excluded a device.
	Taints []resourceapi.DeviceTaint
}

// Stage is a step of the report, with what it tested.
type Stage struct {
	Step
	// In are the devices that passed all earlier stages.
	In Selection
	// Selector is the index of the selector that has the clause, which is nil if that cannot be parsed.
	Selector int
	Clause   *celexpr.Clause
}

func (trace *Trace) steps() (steps []Step) {
	for _, s := range trace.Stages {
		steps = append(steps, s.Step)
	}
	return steps
}

// FirstFailure returns the first stage that has an error or leaves no device, and its index. The stage is nil
// if there is none, or if the devices are only not free.
func (trace *Trace) FirstFailure() (*Stage, int) {
	for i, s := range trace.Stages {
		if s.Error != "" || s.Left == 0 && s.Kind != FreeStep {
			return &s, i
		}
	}
	return nil, len(trace.Stages)
}

// addStage adds a stage after which some devices are left.
func (trace *Trace) addStage(s Stage, left Selection) {
	s.In, s.Left = trace.suitable, left.Count()
	trace.Stages, trace.suitable = append(trace.Stages, s), left
}

// Trace puts the devices of some nodes through a request's tests. The class may be empty.
func (cl *Cluster) Trace(req ExactRequest, nodes []*Node) *Trace {
	all := cl.devicesOn(nodes)
	trace := &Trace{Failed: make(Selection, len(all))}
	trace.addStage(Stage{Step: Step{Kind: AllStep, Text: "devices on " + plural.Count(len(cl.nodesOf(all)), "node")}}, all)
	if req.DeviceClassName != "" {
		cl.traceClass(trace, req.DeviceClassName)
	}
	for i, expression := range ExpressionsOf(req.Selectors) {
		if !sharing.Added(cl.Driver, expression) {
			cl.traceSelector(trace, i, expression)
		}
	}
	terms := cl.traceConfig(trace, req)
	trace.Selected = trace.suitable

	tolerated := cl.offered(ExactRequest{Tolerations: req.Tolerations}).devices
	if trace.Taints = cl.taintsOn(trace.Selected.minus(tolerated)); len(trace.Taints) > 0 {
		trace.addStage(Stage{Step: Step{Kind: TaintStep, Text: "without the taint " + plural.FirstFew(TaintKeys(trace.Taints), 3)}}, trace.suitable.and(tolerated))
	}
	offered := cl.offered(ExactRequest{Tolerations: req.Tolerations, Capacity: req.Capacity, Selectors: terms})
	if amounts := AmountsOf(req); len(amounts) > 0 {
		trace.addStage(Stage{Step: Step{Kind: CapacityStep, Text: "large enough for " + amounts.String()}}, trace.suitable.and(offered.devices))
	}
	trace.Free = make(Selection, len(all))
	for i, g := range cl.gpus {
		trace.Free[i] = trace.suitable[i] & g.Usable(offered.offers[i])
	}
	trace.Stages = append(trace.Stages, Stage{Step: Step{Kind: FreeStep, Text: "free", Left: trace.Free.Count()}, In: trace.suitable})
	return trace
}

func (cl *Cluster) traceClass(trace *Trace, name string) {
	s, left := Stage{Step: Step{Kind: ClassStep, Text: "of class " + name}}, trace.suitable
	class := cl.Classes[name]
	if class == nil {
		s.Error = "there is no such class"
		trace.addStage(s, make(Selection, len(left)))
		return
	}
	for _, expression := range ExpressionsOf(class.Spec.Selectors) {
		matched, failed, err := cl.Filter(left, expression)
		if left, trace.Failed = matched, trace.Failed.or(failed); err != nil {
			s.Error = err.Error()
		}
	}
	trace.addStage(s, left)
}

// traceSelector adds a stage for each clause of a selector.
func (cl *Cluster) traceSelector(trace *Trace, index int, expression string) {
	root := celexpr.Parse(expression)
	if root == nil {
		matched, _, err := cl.Filter(trace.suitable, expression)
		trace.addStage(Stage{Step: Step{Kind: ClauseStep, Text: strings.Join(strings.Fields(expression), " "), Error: fmt.Sprint(err)}, Selector: index}, matched)
		return
	}
	// In CEL, error && false is false. So a device on which a clause fails still goes through the later
	// clauses, and its error is reported only if none of them is false.
	type failure struct {
		on  Selection
		err error
	}
	failures, undecided := map[int]failure{}, trace.suitable
	for _, c := range celexpr.ClausesOf(root) {
		s := Stage{Step: Step{Kind: ClauseStep, Text: celexpr.Format(c.Expr)}, Selector: index, Clause: &c}
		matched, failed, err := cl.Filter(undecided, c.Standalone())
		if cl.compile(c.Standalone()).refused != nil {
			s.Error = err.Error()
		} else if err != nil {
			failures[len(trace.Stages)] = failure{failed, err}
		}
		undecided = matched.or(failed)
		trace.addStage(s, trace.suitable.and(matched))
	}
	failed := undecided.minus(trace.suitable)
	trace.Failed = trace.Failed.or(failed)
	for i, failure := range failures {
		if n := failure.on.and(failed).Count(); n > 0 {
			trace.Stages[i].Error = fmt.Sprintf("%v, on %s", failure.err, plural.Count(n, "device"))
		}
	}
}

type offers struct {
	devices Selection
	offers  []placement.Offer
}

// offered returns the devices whose taints a request tolerates and whose capacities suffice. It asks package
// fleet, with a class of all devices, so that both mean what they do to Kubernetes' allocator.
func (cl *Cluster) offered(req ExactRequest) offers {
	req.DeviceClassName, req.AllocationMode, req.Count = "all", resourceapi.DeviceAllocationModeExactCount, 1
	everything := fleet.Classes{"all": {Spec: resourceapi.DeviceClassSpec{Selectors: fleet.Selectors(fmt.Sprintf("device.driver == %q", cl.Driver))}}}
	o := offers{make(Selection, len(cl.gpus)), make([]placement.Offer, len(cl.gpus))}
	if r, err := cl.fleet.Request([]resourceapi.DeviceClaim{fleet.ClaimFor(req)}, everything); err == nil {
		for i, g := range cl.gpus {
			o.offers[i] = r.Needs[0].Selector.Offer(g.Hardware)
			o.devices[i] = o.offers[i].Devices
		}
	}
	return o
}

func (cl *Cluster) taintsOn(s Selection) (taints []resourceapi.DeviceTaint) {
	for device := range cl.Samples(s) {
		for _, taint := range device.Taints {
			if taint.Effect != resourceapi.DeviceTaintEffectNone {
				taints = append(taints, taint)
			}
		}
	}
	return taints
}

// TaintKeys lists the keys of some taints, sorted and each once.
func TaintKeys(taints []resourceapi.DeviceTaint) []string {
	keys := sets.New[string]()
	for _, taint := range taints {
		keys.Insert(taint.Key)
	}
	return sets.List(keys)
}

// ExpressionsOf returns the CEL of each selector.
func ExpressionsOf(selectors []resourceapi.DeviceSelector) []string {
	expressions := make([]string, len(selectors))
	for i, selector := range selectors {
		if selector.CEL != nil {
			expressions[i] = selector.CEL.Expression
		}
	}
	return expressions
}

// AmountsOf returns a request's capacity.requests.
func AmountsOf(req ExactRequest) Amounts {
	if req.Capacity == nil {
		return nil
	}
	return req.Capacity.Requests
}

// addRequests reports the steps of each of a demand's requests.
func (cl *Cluster) addRequests(d *Demand) {
	for at, req := range d.Pending.All() {
		trace := cl.Trace(req, d.Eligible)
		request := Request{Claim: d.Pending[at.Claim].Name, Name: d.Pending.NameAt(at), Count: req.Count, Steps: trace.steps()}
		if cl.IsForOtherDriver(req) {
			request.Steps = []Step{}
		}
		if d.Requests = append(d.Requests, request); d.Verdict != Fits {
			d.Notes = append(d.Notes, cl.sharingNotes(request.Name, req, trace)...)
		} else if trace.Failed.Count() > 0 {
			d.Notes = append(d.Notes, "A selector fails on some devices. Once the allocator reaches one of them, the pod cannot be scheduled.")
		}
	}
}
