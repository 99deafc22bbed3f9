package consolidation

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/chart"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// mostMovesPerStep bounds the size of the status.
const mostMovesPerStep = 100

// Options are the flags of consolidation.
type Options struct {
	Mode                                        v1alpha1.ConsolidationMode
	MovesPerHour, MovesPerStep                  int
	Interval, Cooldown, FenceTimeout, IdleAfter time.Duration
	// Fullname and TopologyLevels are the controller's own flags.
	Fullname       chart.Fullname
	TopologyLevels []string
}

// AddFlags sets the defaults, too.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar((*string)(&o.Mode), "consolidation", string(v1alpha1.ConsolidationReport), "off; report, to plan moves and make none; or act")
	flags.DurationVar(&o.Interval, "consolidation-interval", time.Minute, "time between plans")
	flags.IntVar(&o.MovesPerHour, "consolidation-moves-per-hour", 10, "most evictions in any hour")
	flags.IntVar(&o.MovesPerStep, "consolidation-moves-per-step", consolidate.DefaultMovesPerStep, "most evictions in one step; a fuller node is emptied over several")
	flags.DurationVar(&o.Cooldown, "consolidation-cooldown", time.Hour, "how long a workload is left alone after one of its pods was moved")
	flags.DurationVar(&o.FenceTimeout, "consolidation-fence-timeout", 5*time.Minute, "how long a fence waits for the replacements")
	flags.DurationVar(&o.IdleAfter, "consolidation-idle-after", time.Hour, "report claims that have done no work for this long; 0 for none")
}

// Check names the first flag that is wrong.
func (o *Options) Check() error {
	modes := []v1alpha1.ConsolidationMode{v1alpha1.ConsolidationOff, v1alpha1.ConsolidationReport, v1alpha1.ConsolidationAct}
	switch {
	case !slices.Contains(modes, o.Mode):
		return fmt.Errorf("--consolidation is %q: use off, report or act", o.Mode)
	case o.Interval < time.Second:
		return fmt.Errorf("--consolidation-interval is %v: use 1s or more", o.Interval)
	case o.MovesPerHour < 1 || o.MovesPerHour > mostRecentMoves:
		return fmt.Errorf("--consolidation-moves-per-hour is %d: use 1 to %d, or --consolidation=report for none", o.MovesPerHour, mostRecentMoves)
	case o.MovesPerStep < 1 || o.MovesPerStep > mostMovesPerStep:
		return fmt.Errorf("--consolidation-moves-per-step is %d: use 1 to %d", o.MovesPerStep, mostMovesPerStep)
	case o.FenceTimeout <= fenceLag:
		return fmt.Errorf("--consolidation-fence-timeout is %v: use more than %v", o.FenceTimeout, fenceLag)
	case o.Cooldown < 0 || o.Cooldown > rememberFor:
		return fmt.Errorf("--consolidation-cooldown is %v: use 0s to %v", o.Cooldown, rememberFor)
	case o.IdleAfter < 0:
		return fmt.Errorf("--consolidation-idle-after is %v: use 0s or more", o.IdleAfter)
	}
	return nil
}
