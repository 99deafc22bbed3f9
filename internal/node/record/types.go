package record

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Claim says what one ResourceClaim holds on this node.
type Claim struct {
	UID       string `json:"uid"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Holds     []Hold `json:"holds"`
	// AllocatedAt, in Unix seconds, tells this allocation from the claim's next.
	AllocatedAt int64 `json:"allocatedAt,omitzero"`
	// Pods are those that the claim was reserved for at Prepare. Others may join
	// them later, unless the claim was made for one pod.
	Pods       []Pod `json:"pods,omitempty"`
	OwnedByPod bool  `json:"ownedByPod,omitzero"`
	// Generation counts the times that the claim's devices have changed while it was held.
	Generation int        `json:"generation,omitzero"`
	Leftovers  []Leftover `json:"leftovers,omitempty"`
}

// Pod is a consumer of a claim, in the claim's namespace.
type Pod struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

func (c Claim) String() string {
	return c.Namespace + "/" + c.Name
}

// GPUs returns the UUIDs of the GPUs that the claim is on, each once.
func (c Claim) GPUs() []string {
	var uuids []string
	for _, hold := range c.AllHolds() {
		uuids = append(uuids, hold.GPU)
	}
	slices.Sort(uuids)
	return slices.Compact(uuids)
}

// UsesMPS says whether an MPS daemon serves any of the claim's devices.
func (c Claim) UsesMPS() bool {
	return slices.ContainsFunc(c.AllHolds(), func(h Hold) bool { return h.MPSDaemon != "" })
}

// Terms returns those on which the claim shares a device.
func (c Claim) Terms(h Hold) gpu.Terms {
	return gpu.Terms{Tenant: gpu.Tenant(cmp.Or(h.Tenant, c.Namespace)), Interval: gpu.TimeSlice(h.TimeSlice)}
}

// Hold is one allocated device of a claim.
type Hold struct {
	// GPU is the UUID of the GPU that had the device's name at Prepare.
	GPU       string    `json:"gpu"`
	Device    string    `json:"device"`
	Form      string    `json:"form"`
	Partition Partition `json:"partition,omitzero"`
	Split     bool      `json:"split,omitzero"`
	ComputeID int       `json:"computeID,omitzero"`
	// Admin marks a hold with admin access: it excludes nobody and changes nothing.
	Admin       bool   `json:"admin,omitzero"`
	TimeSlice   string `json:"timeSlice,omitzero"`
	ComputeMode string `json:"computeMode,omitzero"`
	// MPSDaemon names the daemon that serves the device, if one does.
	MPSDaemon string `json:"mpsDaemon,omitzero"`
	// Tenant is set on an MPS share. Read it through Claim.Terms.
	Tenant string `json:"tenant,omitzero"`
	Grant  Grant  `json:"grant,omitzero"`
	// Memory is set on a share, unless an earlier release prepared it.
	Memory MemoryTerms `json:"memory,omitzero"`
}

// MemoryTerms say where the memory in a share's Grant came from.
type MemoryTerms string

// Stated memory is a limit and a promise. Otherwise it is only what the scheduler counts.
const (
	MemoryStated   MemoryTerms = "Stated"
	MemoryUnstated MemoryTerms = "Unstated"
)

// Grant is how much of its GPU a hold has.
type Grant struct {
	Compute     float64 `json:"compute"`
	Memory      float64 `json:"memory"`
	MemoryBytes int64   `json:"memoryBytes"`
}

// NewHold puts a use into its stored form.
func NewHold(g *gpu.GPU, use gpu.Use, admin bool) Hold {
	return Hold{
		GPU:         g.UUID,
		Device:      g.DeviceName(use.Device),
		Form:        string(use.Form),
		Partition:   Partition(use.Partition),
		Split:       use.Split,
		ComputeID:   use.ComputeID,
		Admin:       admin,
		TimeSlice:   string(use.TimeSlice),
		ComputeMode: string(use.ComputeMode),
	}
}

// IsMPSShare says whether the hold is a client of its GPU's own daemon.
func (h Hold) IsMPSShare() bool {
	return gpu.Form(h.Form) == gpu.MPS && !h.Admin
}

// Use is the inverse of NewHold.
func (h Hold) Use() gpu.Use {
	return gpu.Use{
		Device:      gpu.Device{Form: gpu.Form(h.Form), Partition: gpu.Partition(h.Partition), Split: h.Split, ComputeID: h.ComputeID},
		TimeSlice:   gpu.TimeSlice(h.TimeSlice),
		ComputeMode: gpu.ComputeMode(h.ComputeMode),
	}
}

// Partition is a MIG profile at a placement.
type Partition struct {
	ProfileID uint32 `json:"profileID"`
	Profile   string `json:"profile"`
	Start     int    `json:"start"`
	Size      int    `json:"size"`
}

// Changes says what Kerf has changed on one GPU, or is about to.
type Changes struct {
	// BootID voids the record after a reboot, which undoes all that it lists.
	BootID string `json:"bootID"`
	// Partitions are Kerf's own. Any other belongs to somebody else.
	Partitions []Partition `json:"partitions,omitempty"`
	// Before holds what to restore.
	Before Settings `json:"before,omitzero"`
}

// Settings are a GPU's values from before Kerf changed them. One that Kerf
// has not changed is empty.
type Settings struct {
	MIGMode     MIGMode `json:"migMode,omitzero"`
	TimeSlice   string  `json:"timeSlice,omitzero"`
	ComputeMode string  `json:"computeMode,omitzero"`
}

// MIGMode is a stored MIG mode.
type MIGMode string

// The two modes.
const (
	MIGEnabled  MIGMode = "Enabled"
	MIGDisabled MIGMode = "Disabled"
)

// Owns says whether a partition is Kerf's.
func (c Changes) Owns(p gpu.Partition) bool {
	return slices.Contains(c.Partitions, Partition(p))
}

// Empty says that there is nothing to undo.
func (c Changes) Empty() bool {
	return len(c.Partitions) == 0 && c.Before == Settings{}
}

// Equal compares two records.
func (c Changes) Equal(other Changes) bool {
	return c.Before == other.Before && slices.Equal(c.Partitions, other.Partitions)
}

// Foreign returns the instances that Kerf did not make.
func (c Changes) Foreign(layout gpu.Layout) []gpu.Instance {
	return slices.DeleteFunc(slices.Clone(layout.Instances), func(i gpu.Instance) bool { return c.Owns(i.Partition) })
}

// RestingMIG says whether MIG is on when Kerf asks nothing of the GPU.
func (c Changes) RestingMIG(layout gpu.Layout) bool {
	if c.Before.MIGMode == "" {
		return layout.MIGEnabled
	}
	return c.Before.MIGMode == MIGEnabled
}

// Backup is the copy of its records that a claim's CDI spec carries. Specs
// last until a reboot, as containers do, so every running claim has one.
type Backup struct {
	Claim Claim `json:"claim"`
	// GPUs are the records of the claim's GPUs at Prepare, by UUID.
	GPUs map[string]Changes `json:"gpus"`
	// Binding stands for the driver and the device numbers that the spec names.
	Binding string `json:"binding,omitzero"`
}
