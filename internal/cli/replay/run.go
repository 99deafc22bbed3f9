package replay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Mode says how the pods arrive.
type Mode string

const (
	// Fill shuffles nodes and pods, and resamples the pods to the load. None leaves.
	Fill Mode = "fill"
	// AsIs takes nodes and pods as the files list them, once. None leaves.
	AsIs Mode = "as-is"
	// Churn draws pods from the list as others leave.
	Churn Mode = "churn"
)

const (
	// Steps is how often each seed reports progress.
	Steps    = 100
	maxSeeds = 1000
	maxLoad  = 10
)

// Options say how to run a trace.
type Options struct {
	Policy Policy `json:"policy"`
	Mode   Mode   `json:"mode"`
	// Load is the GPU requested over the GPU there is.
	Load  float64 `json:"load"`
	Seeds int     `json:"seeds"`
	// Consolidate moves pods under churn, no more than MovesPerHour in any hour.
	Consolidate  bool `json:"consolidate,omitempty"`
	MovesPerHour int  `json:"movesPerHour,omitempty"`
	// Unmovable is the part of the pods that consolidation must leave alone.
	Unmovable float64 `json:"unmovable,omitempty"`
	// Timing, if set, has nodes switched on and off under churn. Without it all are on, and nothing takes time.
	Timing *Timing `json:"autoscale,omitempty"`
}

// Timing is how long things take in a cluster that autoscales.
type Timing struct {
	// StartUp is the mean. A pod takes from half of it to half as much again.
	StartUp        metav1.Duration `json:"startUp"`
	NodeBoot       metav1.Duration `json:"nodeBoot"`
	ScaleDownDelay metav1.Duration `json:"scaleDownDelay"`
}

func (t *Timing) validate() error {
	for _, d := range []struct {
		name string
		time.Duration
	}{{"start-up", t.StartUp.Duration}, {"node boot", t.NodeBoot.Duration}, {"scale-down delay", t.ScaleDownDelay.Duration}} {
		if d.Duration < 0 || d.Hours() > warmUp {
			return fmt.Errorf("the %s is %v; give a time from 0s to %dh", d.name, d.Duration, warmUp)
		}
	}
	return nil
}

// Validate checks what does not depend on the trace.
func (o Options) Validate() error {
	switch {
	case !slices.Contains(Policies, o.Policy):
		return fmt.Errorf("there is no policy %q; choose one of %v", o.Policy, Policies)
	case !(o.Load > 0 && o.Load <= maxLoad):
		return fmt.Errorf("the load is %v; give a ratio above 0 and up to %d, such as 1.3 for 130%%", o.Load, maxLoad)
	case o.Seeds < 1 || o.Seeds > maxSeeds:
		return fmt.Errorf("the number of seeds is %d; give one from 1 to %d", o.Seeds, maxSeeds)
	case o.Consolidate && o.Mode != Churn:
		return errors.New("only a cluster that pods leave is consolidated; add --churn")
	case o.Consolidate && o.Policy != Kerf:
		return fmt.Errorf("consolidation foresees where the policy %s puts a pod, not %s; leave out --policy", Kerf, o.Policy)
	case o.Consolidate && o.MovesPerHour < 1:
		return fmt.Errorf("the moves per hour are %d; give 1 or more", o.MovesPerHour)
	case !(o.Unmovable >= 0 && o.Unmovable <= 1):
		return fmt.Errorf("the unmovable part is %v; give one from 0 to 1, such as 0.33 for a third", o.Unmovable)
	case o.Timing != nil && o.Mode != Churn:
		return errors.New("only a cluster that pods leave is autoscaled; add --churn")
	case o.Timing != nil:
		return o.Timing.validate()
	}
	return nil
}

// Run replays the trace once for each seed. It calls step from several goroutines.
func Run(ctx context.Context, t *Trace, o Options, step func()) (*Report, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	arrivals := t.podsAt(o.Load)
	switch o.Mode {
	case AsIs:
		arrivals, o.Load = 0, float64(t.demand(t.pods))/float64(t.capacity())
	case Churn:
		arrivals *= lifetimes
	}
	if arrivals > maxPods {
		return nil, fmt.Errorf("a load of %v takes about %.0f pods a seed, and the limit is %d; use fewer nodes or a lower load", o.Load, arrivals, maxPods)
	}
	seeds := make([]Seed, o.Seeds)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range seeds {
		group.Go(func() (err error) {
			r := &run{Trace: t, Options: o, step: step}
			r.random, r.traits = rand.New(rand.NewPCG(uint64(i+1), 0)), rand.New(rand.NewPCG(uint64(i+1), 1))
			if o.Mode == Churn {
				seeds[i], err = r.churn(ctx)
			} else {
				seeds[i], err = r.fill(ctx)
			}
			seeds[i].Seed = i + 1
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return newReport(t, o, seeds), nil
}

// podsAt is how many pods of the list add up to a load, on average.
func (t *Trace) podsAt(load float64) float64 {
	return load * float64(t.capacity()) * float64(len(t.pods)) / float64(t.demand(t.pods))
}

// run is one seed at work.
type run struct {
	*Trace
	Options
	random *rand.Rand
	// traits has draws of its own, so that no option changes the arrivals and departures.
	traits *rand.Rand
	step   func()
	steps  int
}

func (r *run) reportProgress(part float64) {
	for ; r.steps < int(part*Steps); r.steps++ {
		r.step()
	}
}

func (r *run) draw() pod { return r.pods[r.random.IntN(len(r.pods))] }

func shuffled[T any](random *rand.Rand, list []T) []T {
	list = slices.Clone(list)
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}
