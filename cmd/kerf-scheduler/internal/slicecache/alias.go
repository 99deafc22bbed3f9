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

// maxAliases bounds the table of a node whose GPUs keep changing. Further UUIDs get no alias.
const maxAliases = 256

// uuidTable lists one node's UUIDs. The NodeName of each of the node's cached slices
// points into it, so it lasts exactly as long as one of them is in use.
type uuidTable struct {
	node  string
	mutex sync.RWMutex
	uuids []*string
}

// uuidTables has a weak.Pointer[uuidTable] for each node. It is global because all profiles
// share one informer.
var uuidTables sync.Map

func uuidTableOf(node string) *uuidTable {
	if entry, known := uuidTables.Load(node); known {
		return entry.(weak.Pointer[uuidTable]).Value()
	}
	return nil
}

var ensureMutex sync.Mutex

func ensureUUIDTable(node string) *uuidTable {
	ensureMutex.Lock()
	defer ensureMutex.Unlock()
	table := uuidTableOf(node)
	if table == nil {
		table = &uuidTable{node: node}
		entry := weak.Make(table)
		uuidTables.Store(node, entry)
		runtime.AddCleanup(table, func(node string) { uuidTables.CompareAndDelete(node, entry) }, node)
	}
	return table
}

// nodeOf is empty unless the slice is in its node's own pool. Only those get aliases.
func nodeOf(slice *resourceapi.ResourceSlice) string {
	if node := slice.Spec.NodeName; node != nil && *node == slice.Spec.Pool.Name {
		return *node
	}
	return ""
}

// replaceWithAliases writes to the attributes, so they must not be shared yet.
func (table *uuidTable) replaceWithAliases(all attributes) {
	table.mutex.Lock()
	defer table.mutex.Unlock()
	for _, name := range uuidAttributes {
		uuid := all[name].StringValue
		if uuid == nil || *uuid == "" || strings.HasPrefix(*uuid, aliasPrefix) {
			continue
		}
		place := slices.IndexFunc(table.uuids, func(known *string) bool { return *known == *uuid })
		if place < 0 {
			if len(table.uuids) == maxAliases {
				continue
			}
			place, table.uuids = len(table.uuids), append(table.uuids, uuid)
		}
		all[name] = resourceapi.DeviceAttribute{StringValue: new(aliasPrefix + strconv.Itoa(place))}
	}
}

// Reveal returns the attributes of a node's cached device as they were published.
func Reveal(node string, cached attributes) map[resourceapi.QualifiedName]resourceapi.DeviceAttribute {
	table := uuidTableOf(node)
	if table == nil {
		return cached
	}
	table.mutex.RLock()
	defer table.mutex.RUnlock()
	published := maps.Clone(cached)
	for _, name := range uuidAttributes {
		if value := cached[name].StringValue; value != nil {
			digits, isAlias := strings.CutPrefix(*value, aliasPrefix)
			if place, err := strconv.Atoi(digits); isAlias && err == nil && place < len(table.uuids) {
				published[name] = resourceapi.DeviceAttribute{StringValue: table.uuids[place]}
			}
		}
	}
	return published
}

// publishedDevices returns a cached slice's devices as they were published.
func publishedDevices(slice *resourceapi.ResourceSlice) []resourceapi.Device {
	devices := slices.Clone(slice.Spec.Devices)
	for i := range devices {
		devices[i].Attributes = Reveal(nodeOf(slice), devices[i].Attributes)
	}
	return devices
}
