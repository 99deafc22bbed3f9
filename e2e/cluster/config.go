package cluster

import (
	"errors"
	"fmt"
	"strings"
)

// Version names a Kubernetes release that `make` has installed in .local/tools.
type Version string

const (
	// Current is the release that tools/kubernetes builds from source.
	Current Version = ""
	// Oldest is the oldest release that Kerf supports.
	Oldest Version = "1.34.3"
)

// maxNodes keeps node numbers inside one byte of an address.
const maxNodes = 200

// Config describes a cluster.
type Config struct {
	// Dir holds the cluster's state. Clusters in different directories share nothing.
	Dir     string
	Version Version
	// Nodes lists the simulated boards of node-1, node-2 and so on, each in the
	// form "A100-40GB:4+mig,L4:2", with "@580" at the end to choose the driver.
	// An empty entry is a node without GPUs. With no entries at all there is only
	// a control plane, which leaves alone the Node objects that a test creates.
	Nodes []string
	// APIServerOnly leaves out the scheduler and the controller manager.
	APIServerOnly bool
	// FeatureGates, such as "DRADeviceTaints=true", apply to every component.
	FeatureGates []string
	// APIServerFlags are added to the API server's, and override them.
	APIServerFlags []string
	// ControllerManagerFlags do the same for the controller manager.
	ControllerManagerFlags []string
	// AdmissionConfig is the text of the API server's --admission-control-config-file.
	AdmissionConfig string
	// KEDA gives the nodes KEDA's programs, which InstallKEDA needs.
	KEDA bool
	// Kueue does the same for InstallKueue.
	Kueue bool
	// Detach lets the cluster outlive this process. Otherwise it dies with it,
	// so that a test that panics or times out leaves nothing running.
	Detach bool
}

func (c Config) validate() error {
	switch {
	case c.Dir == "":
		return errors.New("a cluster needs a directory for its state")
	case c.APIServerOnly && len(c.Nodes) > 0:
		return errors.New("a cluster with only an API server cannot have nodes")
	case len(c.Nodes) > maxNodes:
		return fmt.Errorf("a cluster can have at most %d nodes, not %d", maxNodes, len(c.Nodes))
	}
	return nil
}

// featureGateFlag is understood by every Kubernetes component, even when empty.
func (c Config) featureGateFlag() string {
	return "--feature-gates=" + strings.Join(c.FeatureGates, ",")
}
