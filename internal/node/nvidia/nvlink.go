package nvidia

import (
	"cmp"
	"maps"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Link is the UUIDs of two GPUs that NVLink joins.
type Link = [2]string

// Wiring is what is known so far about a node's NVLinks. NVML hides a GPU's
// links while it has MIG on, and until it has joined the NVSwitch fabric, so
// one look does not show them all. A Wiring is for one goroutine at a time.
type Wiring struct {
	// uuids has every GPU seen, by index, and switched those behind an NVSwitch.
	uuids    []string
	switched map[string]bool
	// joined is true for a link that NVML has shown, and false for one that it
	// has denied with nothing to hide it. Only a denial is ever revised.
	joined map[Link]bool
	domain gpu.Domain
}

// NewWiring starts from links that were seen earlier.
func NewWiring(known []Link) *Wiring {
	w := &Wiring{switched: map[string]bool{}, joined: map[Link]bool{}}
	for _, link := range known {
		w.joined[between(link[0], link[1])] = true
	}
	return w
}

func between(a, b string) Link {
	return Link{min(a, b), max(a, b)}
}

// Links returns the links that NVML has shown, in a fixed order.
func (w *Wiring) Links() []Link {
	links := slices.DeleteFunc(slices.Collect(maps.Keys(w.joined)), func(link Link) bool { return !w.joined[link] })
	slices.SortFunc(links, func(a, b Link) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	return links
}

// Domain is what the last look has shown of the links to other nodes.
func (w *Wiring) Domain() gpu.Domain {
	return w.domain
}

// NVLinkGroups adds what NVML shows now to a wiring. It maps each GPU's UUID to
// that of the first GPU, by index, that it reaches over NVLink, directly or
// through others. GPUs behind an NVSwitch count as joined until NVML denies it.
func (d *Driver) NVLinkGroups(w *Wiring) map[string]string {
	if d.has("nvmlDeviceGetP2PStatus") {
		w.learn(d)
	}
	return w.groups(func(link Link) bool {
		joined, answered := w.joined[link]
		return joined || !answered && w.switched[link[0]] && w.switched[link[1]]
	})
}

type linkEnd struct {
	handle nvml.Device
	uuid   string
	// open says that nothing hid the GPU's links when it was found.
	open bool
}

// learn asks about the pairs that are not known to reach each other.
func (w *Wiring) learn(d *Driver) {
	ends := w.findGPUs(d)
	known := w.groups(func(link Link) bool { return w.joined[link] })
	for i, a := range ends {
		for _, b := range ends[:i] {
			if known[a.uuid] == known[b.uuid] {
				continue
			}
			switch status, ret := a.handle.GetP2PStatus(b.handle, nvml.P2P_CAPS_INDEX_NVLINK); {
			case ret != nvml.SUCCESS:
			case status == nvml.P2P_STATUS_OK:
				w.joined[between(a.uuid, b.uuid)] = true
			// MIG may have been switched on since the GPUs were found.
			case a.open && b.open && d.hasMIGOff(a.handle) && d.hasMIGOff(b.handle):
				w.joined[between(a.uuid, b.uuid)] = false
			}
		}
	}
}

func (w *Wiring) findGPUs(d *Driver) (ends []linkEnd) {
	count, err := d.Count()
	if w.domain = (gpu.Domain{}); err != nil {
		return nil
	}
	answers := 0
	for index := range count {
		handle, uuid, err := d.identify(index)
		if err != nil {
			continue
		}
		if !slices.Contains(w.uuids, uuid) {
			w.uuids = slices.Insert(w.uuids, min(index, len(w.uuids)), uuid)
		}
		fabric, clique, err := d.fabric(handle)
		if err == nil {
			answers++
			w.domain.Add(clique)
		}
		// Only a denial behind a switch matters, and there NVML tells when to trust it.
		end := linkEnd{handle: handle, uuid: uuid}
		if fabric != gpu.FabricNone {
			w.switched[uuid] = true
			end.open = fabric != gpu.FabricWaiting && d.hasMIGOff(handle)
		}
		ends = append(ends, end)
	}
	w.domain.Complete = count > 0 && answers == count
	return ends
}

func (d *Driver) hasMIGOff(handle nvml.Device) bool {
	if !d.has("nvmlDeviceGetMigMode") {
		return true
	}
	mode, _, ret := handle.GetMigMode()
	return absent(ret) || ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_DISABLE
}

func (w *Wiring) groups(joins func(Link) bool) map[string]string {
	groups := map[string]string{}
	var join func(uuid, group string)
	join = func(uuid, group string) {
		groups[uuid] = group
		for _, peer := range w.uuids {
			if groups[peer] == "" && joins(between(uuid, peer)) {
				join(peer, group)
			}
		}
	}
	for _, uuid := range w.uuids {
		if groups[uuid] == "" {
			join(uuid, uuid)
		}
	}
	return groups
}
