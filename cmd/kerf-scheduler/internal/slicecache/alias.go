package slicecache

import (
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"weak"

	resourceapi "k8s.io/api/resource/v1"
)

// A device's attributes take 5 KiB, and only its UUIDs set them apart from those
// on the next node. So the cache has an alias in place of each UUID, which says
// "the node's Nth". Within a node, aliases are equal where the UUIDs are.

type attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

var uuidAttributes = []resourceapi.QualifiedName{"parentUUID", "uuid", "nvlinkGroup"}

// aliasPrefix makes an alias longer than the API lets any real value be.
var aliasPrefix = strings.Repeat("#", resourceapi.DeviceAttributeMaxValueLength)

// maxAliases bounds the ledger of a node whose GPUs keep changing. Further UUIDs stand for themselves.
const maxAliases = 256

// ledger lists one node's UUIDs. The NodeName of each of the node's cached slices
// points into it, so it lasts exactly as long as one of them is in use.
type ledger struct {
	node  string
	mutex sync.RWMutex
	uuids []*string
}

// ledgers has a weak.Pointer[ledger] for each node. It is the process's, as the
// informer is, however many profiles have the plugin.
var ledgers sync.Map

func ledgerOf(node string) *ledger {
	if entry, known := ledgers.Load(node); known {
		return entry.(weak.Pointer[ledger]).Value()
	}
	return nil
}

var opening sync.Mutex

func openLedger(node string) *ledger {
	opening.Lock()
	defer opening.Unlock()
	l := ledgerOf(node)
	if l == nil {
		l = &ledger{node: node}
		entry := weak.Make(l)
		ledgers.Store(node, entry)
		runtime.AddCleanup(l, func(node string) { ledgers.CompareAndDelete(node, entry) }, node)
	}
	return l
}

// nodeOf is empty unless the slice is in its node's own pool. Only those get aliases.
func nodeOf(slice *resourceapi.ResourceSlice) string {
	if node := slice.Spec.NodeName; node != nil && *node == slice.Spec.Pool.Name {
		return *node
	}
	return ""
}

// conceal writes to the attributes, so they must not be shared yet.
func (l *ledger) conceal(all attributes) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, name := range uuidAttributes {
		uuid := all[name].StringValue
		if uuid == nil || *uuid == "" || strings.HasPrefix(*uuid, aliasPrefix) {
			continue
		}
		place := slices.IndexFunc(l.uuids, func(known *string) bool { return *known == *uuid })
		if place < 0 {
			if len(l.uuids) == maxAliases {
				continue
			}
			place, l.uuids = len(l.uuids), append(l.uuids, uuid)
		}
		all[name] = resourceapi.DeviceAttribute{StringValue: new(aliasPrefix + strconv.Itoa(place))}
	}
}

// Reveal returns the attributes of a node's cached device as they were published.
func Reveal(node string, cached attributes) map[resourceapi.QualifiedName]resourceapi.DeviceAttribute {
	l := ledgerOf(node)
	if l == nil {
		return cached
	}
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	whole := maps.Clone(cached)
	for _, name := range uuidAttributes {
		if value := cached[name].StringValue; value != nil {
			digits, isAlias := strings.CutPrefix(*value, aliasPrefix)
			if place, err := strconv.Atoi(digits); isAlias && err == nil && place < len(l.uuids) {
				whole[name] = resourceapi.DeviceAttribute{StringValue: l.uuids[place]}
			}
		}
	}
	return whole
}

// wholeDevices returns a cached slice's devices as they were published.
func wholeDevices(slice *resourceapi.ResourceSlice) []resourceapi.Device {
	devices := slices.Clone(slice.Spec.Devices)
	for i := range devices {
		devices[i].Attributes = Reveal(nodeOf(slice), devices[i].Attributes)
	}
	return devices
}
