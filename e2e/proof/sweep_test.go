package proof

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// steps counts the lasting changes of one call.
type steps struct{ nvml, smi, replaced, removed int }

// call is Prepare or Unprepare.
type call struct {
	name string
	do   func(*claim) error
}

// point is a place to die at.
type point struct {
	name string
	arm  func()
}

type sweep struct {
	*node
	// atRest are the files of the bystander, a claim that runs throughout.
	atRest  files
	crashes int
}

func TestCrashSweep(t *testing.T) {
	s := &sweep{node: newNode(t, "H100-80GB:1,H100-80GB:2+mig,L4:1", func(r *rig.Rig) {
		_, err := r.Machine.CreateInstance(2, "1g.20gb", 0)
		r.Must(errors.Join(err, r.Machine.SetTimeSlice(3, hardware.TimeSliceShort)))
	})}
	migOff, migOn, crowded, noMIG := s.boards[0], s.boards[1], s.boards[2], s.boards[3]
	s.startFirst()
	s.Must(s.prepare(s.allocate(nil, crowded.partition("1g.10gb", 2))))
	s.atRest = s.files()

	// The steps are spelt out, so that a tripwire that misses some fails the test.
	for _, scenario := range []struct {
		claim              *claim
		prepare, unprepare steps
	}{
		{
			s.allocate(nil, migOff.partition("3g.40gb", 4)),
			steps{nvml: 3, replaced: 3}, steps{nvml: 3, removed: 3},
		},
		{
			s.allocate(new(hardware.TimeSliceLong), device{gpu: migOn.Index, form: whole}),
			steps{nvml: 1, smi: 1, replaced: 4}, steps{nvml: 1, smi: 1, replaced: 1, removed: 3},
		},
		{
			s.allocate(new(hardware.TimeSliceMedium), migOff.partition("1g.10gb", 6), crowded.partition("3g.40gb", 4), device{gpu: noMIG.Index, form: shared}),
			steps{nvml: 5, smi: 1, replaced: 5}, steps{nvml: 5, smi: 1, replaced: 1, removed: 4},
		},
	} {
		s.run(scenario.claim, scenario.prepare, scenario.unprepare)
	}
	t.Logf("%d crashes", s.crashes)
}

// run dies at each point of both calls, and goes on from there with either.
func (s *sweep) run(c *claim, inPrepare, inUnprepare steps) {
	prepare, unprepare := call{"Prepare", s.prepare}, call{"Unprepare", s.unprepare}
	preparePoints := s.survey(inPrepare, func() { s.Must(s.prepare(c)) })
	unpreparePoints := s.survey(inUnprepare, func() { s.release(c) })
	for _, next := range []call{prepare, unprepare} {
		for _, p := range preparePoints {
			s.crash(c, prepare, p, next)
		}
		for _, p := range unpreparePoints {
			s.Must(s.prepare(c))
			s.crash(c, unprepare, p, next)
		}
	}
}

func (s *sweep) crash(c *claim, broken call, p point, next call) {
	what := fmt.Sprintf("%s of %s dies %s, and %s follows", broken.name, c, p.name, next.name)
	s.note("%s", what)
	p.arm()
	// Unprepare may answer first, and leave the rest to the background.
	_ = broken.do(c)
	s.eventually(func() error {
		select {
		case <-s.plugin.Exited:
			return nil
		default:
			return fmt.Errorf("%s: the plugin never got there", what)
		}
	})
	s.crashes++
	s.stop()
	s.start()
	s.Must(next.do(c))
	s.check()
	s.release(c)
}

func (s *sweep) release(c *claim) {
	if c.phase != idle {
		s.Must(s.unprepare(c))
	}
	s.awaitRest(s.atRest)
}

// survey watches an undisturbed call, and returns its points.
func (s *sweep) survey(want steps, undisturbed func()) (points []point) {
	var (
		got  steps
		seen = map[write]int{}
	)
	s.tripwire.set(func(w write) fate {
		// A scan writes the record of NVLinks at a time of its own.
		if filepath.Base(filepath.Dir(w.target)) == "links" {
			return survive
		}
		seen[w]++
		points = append(points, s.atWrite(dieAfter, w, seen[w]))
		switch w.action {
		case replaceFile:
			got.replaced++
			// The new content is then in a temporary file.
			points = append(points, s.atWrite(dieBefore, w, seen[w]))
		case removeFile:
			got.removed++
		case setInterval:
			got.smi++
		}
		return survive
	})
	before := s.changes()
	undisturbed()
	s.tripwire.set(nil)
	if got.nvml = s.changes() - before - got.smi; got != want {
		s.t.Fatalf("the call took the steps %+v, not %+v; its writes were %v", got, want, seen)
	}
	for nth := 1; nth <= got.nvml; nth++ {
		points = append(points, point{fmt.Sprint("after NVML change ", nth), func() { s.Must(s.Machine.KillAfter(nth)) }})
	}
	return points
}

// atWrite counts for each target apart, since GPUs and records change in parallel.
func (s *sweep) atWrite(end fate, at write, nth int) point {
	return point{fmt.Sprintf("%s %s %s (time %d)", end, at.action, filepath.Base(at.target), nth), func() {
		seen := 0
		s.tripwire.set(func(w write) fate {
			if w == at {
				seen++
			}
			if seen == nth {
				return end
			}
			return survive
		})
	}}
}

func (s *sweep) changes() int {
	snapshot, err := s.Machine.Snapshot()
	s.Must(err)
	return snapshot.Changes()
}
