package prepare

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	nvidiaapi "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// daemon is an MPS daemon that a claim needs.
type daemon struct {
	config config
	// holds are the indexes of the claim's holds that it serves.
	holds []int
}

// daemonName says which daemon serves a device, if any: the tenant's on the
// GPU for a share, and otherwise one for all of the claim's devices under that config.
func (r *request) daemonName(g *gpu.GPU, form gpu.Form, c config) string {
	switch {
	case form == gpu.MPS:
		// With a home of its own, a tenant finds nothing that a crash left of another's.
		digest := sha256.Sum256([]byte(r.tenant))
		return cmp.Or(r.reservations.DaemonOf(r.claim.UID, g.UUID, r.tenant), fmt.Sprintf("%s-%x", g.Name(), digest[:8]))
	case c.WantsMPS():
		return fmt.Sprintf("%s-%d", r.claim.UID, c.Index)
	default:
		return ""
	}
}

// addToDaemon enters the hold that is about to be added with its daemon.
func (r *request) addToDaemon(hold record.Hold, requestName string, c config) error {
	for i, sibling := range r.claim.Holds {
		apart := sibling.MPSDaemon != hold.MPSDaemon || hold.MPSDaemon != "" && hold.Use().Form == gpu.MPS
		if apart && r.results[i].Request == requestName {
			return fmt.Errorf("request %q got devices %s and %s, but a container can use one MPS share or one MPS daemon only; give each device a request and a container of its own",
				requestName, sibling.Device, hold.Device)
		}
	}
	if hold.MPSDaemon != "" {
		r.daemons[hold.MPSDaemon] = daemon{config: c, holds: append(r.daemons[hold.MPSDaemon].holds, len(r.claim.Holds))}
	}
	return nil
}

// checkDaemons finds the faults that show before any partition is carved.
func (r *request) checkDaemons() error {
	for name := range r.daemons {
		if _, err := r.describe(name, nil); err != nil {
			return err
		}
	}
	return nil
}

// describe turns a daemon's config into limits for its devices. Without
// outcomes, partitions have no UUID yet.
func (r *request) describe(name string, outcomes map[string]carve.Outcome) (mps.Daemon, error) {
	d := r.daemons[name]
	config := d.config.MPSConfig()
	described := mps.Daemon{Name: name, ThreadPercentage: ptr.Deref(config.DefaultActiveThreadPercentage, 0), MultiUser: config.MultiUser}
	unmatched := maps.Clone(config.DefaultPerDevicePinnedMemoryLimit)
	for position, i := range d.holds {
		hold := r.claim.Holds[i]
		device, use := mps.Device{UUID: hold.GPU}, hold.Use()
		switch use.Form {
		case gpu.MPS:
			described.MultiUser = r.gpus[hold.GPU].GPU().MPS.MultiUser
			described.OnlyUser = !described.MultiUser
		case gpu.MIG:
			_, compute, _ := outcomes[hold.GPU].Layout.Find(use.Device)
			if device.UUID = compute.UUID; outcomes == nil {
				maps.DeleteFunc(unmatched, func(key nvidiaapi.DeviceKey, _ nvidiaapi.MemoryLimit) bool {
					return strings.HasPrefix(string(key), "MIG-")
				})
			} else if device.UUID == "" {
				return described, fmt.Errorf("the driver has not yet told the UUID of partition %s, which MPS needs", use.Partition)
			}
		}
		limit := config.DefaultPinnedDeviceMemoryLimit
		for _, key := range []nvidiaapi.DeviceKey{nvidiaapi.DeviceKey(strconv.Itoa(position)), nvidiaapi.DeviceKey(device.UUID)} {
			if own, ok := config.DefaultPerDevicePinnedMemoryLimit[key]; ok {
				limit = &own
				delete(unmatched, key)
			}
		}
		if limit != nil {
			quantity, err := limit.Quantity()
			if err != nil {
				return described, finalError{err}
			}
			device.Memory = mps.MiB(quantity.Value() / gpu.MiB)
		}
		described.Devices = append(described.Devices, device)
	}
	if len(unmatched) > 0 {
		return described, finalError{d.config.unmatchedKey(slices.Min(slices.Collect(maps.Keys(unmatched))), len(d.holds))}
	}
	return described, nil
}

// startDaemons starts a claim's daemons, and adds the way to them to the edits
// of its holds. The claim's record is on disk by now, so its release stops them.
func (p *Preparer) startDaemons(ctx context.Context, r request, outcomes map[string]carve.Outcome, common cdispec.ContainerEdits, perHold []cdispec.ContainerEdits) error {
	if len(r.daemons) == 0 {
		return nil
	}
	sharedMemory, err := p.sharedMemoryOf(ctx, r.claim)
	if err != nil {
		return err
	}
	wanted := mps.Request{SharedMemory: sharedMemory}
	for name, d := range r.daemons {
		described, err := r.describe(name, outcomes)
		if err != nil {
			return err
		}
		described.AddNodes(common)
		for _, i := range d.holds {
			described.AddNodes(perHold[i])
			perHold[i] = p.MPS.Home(name).Connect(perHold[i], r.shares[i])
			if described.OnlyUser {
				perHold[i] = p.MPS.Home(name).AdmitOnlyUser(perHold[i])
			}
		}
		wanted.Daemons = append(wanted.Daemons, described)
	}
	return p.MPS.Start(ctx, r.claim.UID, wanted)
}

// collectDaemons stops the daemons of claims whose records were lost.
func (p *Preparer) collectDaemons(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	uids, err := p.MPS.Claims()
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot list the requests for MPS")
	}
	for _, uid := range uids {
		done, ok := p.turns.tryTake(uid)
		if !ok {
			continue
		}
		if _, known := p.Reservations.Claim(uid); !known {
			if err := p.MPS.Stop(ctx, uid); err != nil {
				klog.FromContext(ctx).Error(err, "Cannot stop the MPS daemons of an unknown claim", "holderUID", uid)
			}
		}
		done()
	}
}
