package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestFaultsComeAndGo(t *testing.T) {
	// A step is an XID, or the driver's word after some time.
	type step struct {
		xid      *gpu.XID
		after    time.Duration
		recovery gpu.Recovery
		energy   uint64
		want     string
	}
	xid := func(code int, want string) step { return step{xid: &gpu.XID{Code: code}, want: want} }
	on := func(instance, code int, want string) step {
		return step{xid: &gpu.XID{Code: code, Attributed: true, InstanceID: instance}, want: want}
	}
	says := func(after time.Duration, recovery gpu.Recovery, want string) step {
		return step{after: after, recovery: recovery, want: want}
	}
	reads := func(energy uint64, want string) step { return step{energy: energy, want: want} }
	for name, test := range map[string]struct {
		table Table
		steps []step
	}{
		"an application's error is no fault": {steps: []step{xid(94, ""), xid(31, "")}},
		"the table overrides":                {table: Table{94: Reset, 119: Ignore}, steps: []step{xid(119, ""), xid(94, "94")}},
		"the worst stays first":              {steps: []step{xid(999, "999"), xid(48, "48 999"), xid(13, "48 999"), xid(61, "48 999 61")}},
		"instance 0 is an instance":          {steps: []step{on(0, 48, "48@7g"), on(5, 95, "48@7g 95")}},
		"a reset clears at once": {steps: []step{
			xid(48, "48"), says(time.Hour, gpu.RecoveryReset, "48"), xid(62, "48 62"), says(0, gpu.RecoveryReset, "48 62"), says(0, gpu.RecoveryNone, ""),
		}},
		"a recurring XID does not clear": {steps: []step{
			xid(48, "48"), says(50*time.Second, gpu.RecoveryNone, "48"), xid(48, "48"), says(50*time.Second, gpu.RecoveryNone, "48"), says(10*time.Second, gpu.RecoveryNone, ""),
		}},
		"a job's time-out and news of recovery are no faults": {steps: []step{xid(109, ""), xid(154, ""), xid(70, ""), xid(105, ""), xid(161, "")}},
		"draining peer traffic is no reset":                   {steps: []step{xid(149, "149"), says(0, gpu.RecoveryDrainP2P, "149"), says(0, gpu.RecoveryNone, "149"), says(time.Minute, gpu.RecoveryDrainP2P, "")}},
		"a draining GPU keeps its fault":                      {steps: []step{xid(95, "95"), says(time.Hour, gpu.RecoveryDrainAndReset, "95"), says(0, gpu.RecoveryNone, "")}},
		"an old driver shows a reset by its energy counter": {steps: []step{
			xid(158, "158"), reads(100, "158"), says(time.Hour, gpu.RecoveryUnknown, "158"), reads(900, "158"), xid(48, "158 48"), reads(300, "48"),
		}},
		"an old driver clears only what may pass": {steps: []step{xid(48, "48"), xid(61, "48 61"), says(time.Hour, gpu.RecoveryUnknown, "48")}},
	} {
		t.Run(name, func(t *testing.T) {
			rules, now := Rules{Table: test.table, Quiet: time.Minute}, time.Unix(0, 0)
			layout := gpu.Layout{Instances: []gpu.Instance{{ID: 0, Partition: gpu.Partition{Profile: "7g", Size: 8}}}}
			var state State
			for i, step := range test.steps {
				switch now = now.Add(step.after); {
				case step.xid != nil:
					state = rules.afterXID(state, *step.xid, layout, now)
				case step.energy > 0:
					state = afterEnergyReading(state, step.energy)
				default:
					state = rules.afterPoll(state, step.recovery, now)
				}
				var got []string
				for _, fault := range state.Faults {
					got = append(got, strings.TrimSuffix(fmt.Sprintf("%d@%s", fault.XID, fault.Partition.Profile), "@"))
				}
				if strings.Join(got, " ") != step.want {
					t.Fatalf("after step %d the faults are %v, want %q", i, got, step.want)
				}
			}
		})
	}
}

func TestTableAsAFlag(t *testing.T) {
	var table Table
	if err := table.Set(" 109 = Ignore,94=reset,"); err != nil || table.String() != "94=reset,109=ignore" {
		t.Errorf("got %q, %v", table.String(), err)
	}
	for _, bad := range []string{"109", "x=reset", "109=fatal", "-1=reset"} {
		if err := table.Set(bad); err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}
