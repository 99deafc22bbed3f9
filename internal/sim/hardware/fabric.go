package hardware

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/sim/catalog"
)

// FabricManager is the state of the node's service that sets up the NVSwitches.
type FabricManager int

// The states of Fabric Manager. A failing one answers each GPU with an error.
const (
	ManagerRunning FabricManager = iota
	ManagerStopped
	ManagerFailing
)

// Registration is how far a GPU behind an NVSwitch has come in joining the fabric.
type Registration int

// The stages of registration.
const (
	Registered Registration = iota
	Registering
	RegistrationFailed
)

// ReportsFabric says whether NVML knows the GPU's registration. Source: nvml.h,
// nvmlDeviceGetGpuFabricInfo, which is for Hopper and later behind an NVSwitch.
func (g *GPU) ReportsFabric() bool {
	return g.NVSwitch && g.Board().Architecture >= catalog.Hopper
}

// SetFabricManager leaves a GPU that has had its answer as it is. Source:
// open-gpu-kernel-modules, fm_session_api.c, where the service's exit does not
// touch the probe.
func (g *GPU) SetFabricManager(manager FabricManager) {
	g.FabricManager = manager
	g.probeFabric()
}

// leaveFabric makes the GPU register anew.
func (g *GPU) leaveFabric() {
	if g.NVSwitch {
		g.Registration, g.Clique = Registering, Clique{}
		g.probeFabric()
	}
}

// probeFabric does nothing while there are instances. Source:
// open-gpu-kernel-modules, kmigmgrSetMIGState: the first suspends the probe and
// the last resumes it, and neither discards an answer.
func (g *GPU) probeFabric() {
	if g.Registration != Registering || len(g.Instances) > 0 {
		return
	}
	switch g.FabricManager {
	case ManagerRunning:
		g.Registration = Registered
		if g.ReportsFabric() {
			g.Clique = g.NextClique
		}
	case ManagerFailing:
		g.Registration = RegistrationFailed
	case ManagerStopped:
	}
}

// LinksUp says whether NVML shows the GPU's NVLinks as active. Sources:
// open-gpu-kernel-modules, common_nvlinkapi.c, which lists none with MIG on, and
// the Fabric Manager guide: before Hopper, the service trains them.
func (g *GPU) LinksUp() bool {
	return len(g.NVLinkPeers) > 0 && !g.MIG && (g.ReportsFabric() || g.Registration == Registered)
}

// ReachesOverNVLink says whether peer-to-peer access works now. Source:
// open-gpu-kernel-modules, p2p_caps.c and knvlinkCheckNvswitchP2pConfig.
func (g *GPU) ReachesOverNVLink(peer *GPU) bool {
	return slices.Contains(g.NVLinkPeers, peer.Index) && !g.MIG && !peer.MIG &&
		g.Registration == Registered && peer.Registration == Registered
}
