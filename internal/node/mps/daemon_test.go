package mps

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

func TestWhenARunningDaemonServesAnother(t *testing.T) {
	devices := []Device{{UUID: "GPU-a"}}
	for name, test := range map[string]struct {
		other Daemon
		want  bool
	}{
		"renumbered device nodes": {Daemon{Devices: devices, Nodes: []Node{{Minor: 1}}}, true},
		"a memory limit":          {Daemon{Devices: []Device{{UUID: "GPU-a", Memory: 1}}}, false},
		"a thread limit":          {Daemon{Devices: devices, ThreadPercentage: 50}, false},
		"many users":              {Daemon{Devices: devices, MultiUser: true}, false},
		"one user":                {Daemon{Devices: devices, OnlyUser: true}, false},
	} {
		if got := (Daemon{Devices: devices}).Serves(test.other); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAClientsEnvironment(t *testing.T) {
	const pipes = "CUDA_MPS_PIPE_DIRECTORY=/run/nvidia-mps"
	for name, test := range map[string]struct {
		share Share
		want  []string
	}{
		"no share": {Share{}, []string{"A=1", pipes}},
		"a share":  {Share{Memory: 2048, Compute: 125}, []string{"A=1", pipes, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=2048M", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=12.5"}},
	} {
		if diff := cmp.Diff(test.want, Home("/home").Connect(cdispec.ContainerEdits{Env: []string{"A=1"}}, test.share).Env); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
