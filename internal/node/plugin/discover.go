package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

// Discover prints the node's slices. If some GPUs cannot be read, it prints
// the others and returns an error.
func Discover(ctx context.Context, options Options, out io.Writer) error {
	root, err := nvidia.FindRoot(options.HostRoot, options.DriverRoot)
	if err != nil {
		return err
	}
	// Without the right to read the records, every partition looks foreign.
	journal, err := state.ReadJournal(options.stateDir())
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, options.GPUDeadline, fmt.Errorf("%v have passed; kerf-plugin check says which GPU it is", options.GPUDeadline))
	defer cancel()
	snapshot, err := inventory.Survey(ctx, root, journal)
	if err != nil {
		return err
	}
	offerings := make([]supply.Offering, len(snapshot.GPUs))
	for i, seen := range snapshot.GPUs {
		offerings[i] = offeringOf(seen)
		if seen.GPU.ProfilesUnknown() {
			if _, err := fmt.Fprintf(out, "# The partitions of %s are missing: its driver shows them only with MIG on.\n", seen.GPU.Name()); err != nil {
				return err
			}
		}
	}
	for _, slice := range supply.Slices(supply.Pool(offerings, true), options.DriverName, options.NodeName) {
		document, err := yaml.Marshal(slice)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", document); err != nil {
			return err
		}
	}
	return errors.Join(snapshot.Unreadable...)
}
