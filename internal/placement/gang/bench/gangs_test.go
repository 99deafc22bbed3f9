package bench

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
)

// Kerf's policy was tuned on the seeds 1 to 30.
var (
	firstSeed = flag.Uint64("first-seed", 1001, "the first seed of the replay")
	seeds     = flag.Uint64("seeds", 16, "how many seeds to replay")
	hasty     = flag.Bool("hasty", false, "leave out Kerf's wait for the preferred level")
)

type figure struct {
	name string
	of   func(outcome) float64
	// mustLead says that Kerf's mean must be above both others.
	mustLead bool
}

var figures = []figure{
	{"GPUs allocated, %", func(o outcome) float64 { return o.allocated }, true},
	{"gangs in the narrowest domain, %", func(o outcome) float64 { return o.narrowest }, true},
	{"large gangs in the narrowest domain, %", func(o outcome) float64 { return o.largeNarrowest }, false},
	{"mean wait of large gangs, h", func(o outcome) float64 { return o.largeWait.Hours() }, false},
	{"worst wait of large gangs, h", func(o outcome) float64 { return o.worstWait.Hours() }, false},
	{"mean wait of smaller gangs, min", func(o outcome) float64 { return o.smallGangWait.Minutes() }, false},
	{"mean wait of lone pods, min", func(o outcome) float64 { return o.podWait.Minutes() }, false},
}

func BenchmarkGangs(b *testing.B) {
	if *seeds < 2 {
		b.Fatalf("-seeds is %d, and a spread needs at least 2", *seeds)
	}
	ours := newKerf
	if *hasty {
		ours = newHastyKerf
	}
	kerf, kueue, firstFit := replayAll(ours), replayAll(newKueue), replayAll(newFirstFit)
	fmt.Printf("\nSeeds %d to %d: the mean ± the standard deviation. Large gangs have %d nodes or more.\n", *firstSeed, *firstSeed+*seeds-1, rack)
	fmt.Printf("%-40s %16s %16s %16s\n", "Figure", "Kerf", "Kueue's best fit", "First fit")
	for _, f := range figures {
		fmt.Printf("%-40s %16s %16s %16s\n", f.name, f.over(kerf), f.over(kueue), f.over(firstFit))
	}
	fmt.Printf("\n%-62s %16s %10s  %s\n", "Kerf's difference, seed by seed: the mean ± its standard error", "Measured", "Higher on", "Wanted")
	for _, f := range figures {
		f.compare(b, kerf, kueue, "Kueue's best fit")
		f.compare(b, kerf, firstFit, "first fit")
	}
}

func replayAll(newPolicy func(*simulation) policy) (outcomes []outcome) {
	for i := range *seeds {
		outcomes = append(outcomes, replayed(*firstSeed+i, newPolicy))
	}
	return outcomes
}

func (f figure) over(outcomes []outcome) (s sample) {
	for _, o := range outcomes {
		s = append(s, f.of(o))
	}
	return s
}

func (f figure) compare(b *testing.B, kerf, other []outcome, name string) {
	leads := f.over(kerf)
	for i, o := range other {
		leads[i] -= f.of(o)
	}
	higher := slices.DeleteFunc(slices.Clone(leads), func(lead float64) bool { return lead <= 0 })
	label, wanted := f.name+", from "+name, ""
	if f.mustLead {
		if wanted = "above 0"; leads.mean() <= 0 {
			wanted += "  MISSED"
			b.Errorf("%s is %.3f: %s", label, leads.mean(), wanted)
		}
	}
	fmt.Printf("%-62s %+8.2f ± %5.2f %4d of %2d  %s\n", label, leads.mean(), leads.deviation()/math.Sqrt(float64(len(leads))), len(higher), len(leads), wanted)
}

// sample has a value for each seed.
type sample []float64

func (s sample) mean() (mean float64) {
	for _, value := range s {
		mean += value / float64(len(s))
	}
	return mean
}

func (s sample) deviation() float64 {
	squares, mean := 0.0, s.mean()
	for _, value := range s {
		squares += (value - mean) * (value - mean)
	}
	return math.Sqrt(squares / float64(len(s)-1))
}

func (s sample) String() string { return fmt.Sprintf("%.2f ± %5.2f", s.mean(), s.deviation()) }
