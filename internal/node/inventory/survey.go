package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

// Survey takes one snapshot of a node without changing any GPU. It gives up
// with carve.ErrHung when ctx ends.
func Survey(ctx context.Context, root nvidia.Root, journal *state.Journal) (Snapshot, error) {
	return nvidia.Await(ctx, carve.ErrHung, func() (Snapshot, error) { return survey(root, journal) })
}

func survey(root nvidia.Root, journal *state.Journal) (snapshot Snapshot, err error) {
	driver, err := nvidia.Open(root)
	if err != nil {
		return snapshot, err
	}
	defer func() { err = errors.Join(err, driver.Close()) }()
	count, err := driver.Count()
	if err != nil {
		return snapshot, err
	}
	if count == 0 {
		return snapshot, errNoGPUs
	}
	groups := driver.NVLinkGroups(nvidia.NewWiring(journal.Links.AtStart(root.BootID())))
	for index := range count {
		seen, err := look(driver, index, journal)
		if err != nil {
			snapshot.Unreadable = append(snapshot.Unreadable, fmt.Errorf("GPU %d: %w", index, err))
			continue
		}
		seen.GPU = linked(seen.GPU, groups)
		snapshot.GPUs = append(snapshot.GPUs, seen)
	}
	slices.SortFunc(snapshot.GPUs, byAddress)
	snapshot.addUndescribed(root.PCIGPUs())
	snapshot.Scanned = true
	return snapshot, nil
}

func look(driver *nvidia.Driver, index int, journal *state.Journal) (Seen, error) {
	handle, err := driver.Describe(index)
	if err != nil {
		return Seen{}, err
	}
	recallProfiles(handle, journal)
	layout, err := handle.Layout()
	own := journal.AtStart(handle.GPU.UUID, driver.Root().BootID())
	return Seen{GPU: handle.GPU, Status: carve.Status{Outcome: carve.Outcome{Layout: layout, Own: own}, Seen: true}}, err
}

// recallProfiles gives a GPU the profiles that its driver does not show now, if they are stored.
func recallProfiles(handle *nvidia.Handle, journal *state.Journal) {
	if handle.GPU.ProfilesUnknown() {
		handle.AssumeProfiles(journal.Profiles(handle.GPU))
	}
}
