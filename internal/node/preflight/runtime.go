package preflight

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// runtimeSockets has a distribution's own runtime before one that may be there
// only for Docker. CRI-O always has CDI on.
var runtimeSockets = []string{"run/k3s/containerd/containerd.sock", "run/k0s/containerd.sock", "run/crio/crio.sock", "run/containerd/containerd.sock"}

// Runtime is what the container runtime says of CDI, if anything.
type Runtime struct {
	socket    string
	EnableCDI *bool    `json:"enableCDI"`
	SpecDirs  []string `json:"cdiSpecDirs"`
}

// Runtime asks the node's container runtime.
func (n Node) Runtime(ctx context.Context) Runtime {
	for _, socket := range runtimeSockets {
		path := filepath.Join(n.HostRoot, socket)
		if _, err := os.Stat(path); err == nil {
			runtime := ask(ctx, path)
			runtime.socket = socket
			return runtime
		}
	}
	return Runtime{}
}

// Obstacles has one if the runtime says that it has CDI off. It would start
// containers without their GPUs, and report no error.
func (r Runtime) Obstacles() []Obstacle {
	if r.EnableCDI == nil || *r.EnableCDI {
		return nil
	}
	return []Obstacle{{NoCDI, fmt.Sprintf(
		"The container runtime at /%s has CDI off, so Kerf hands out no GPU here; set enable_cdi = true in containerd's CRI config and restart it", r.socket)}}
}

func ask(ctx context.Context, socket string) (runtime Runtime) {
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return Runtime{}
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := runtimeapi.NewRuntimeServiceClient(conn).Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if err != nil || json.Unmarshal([]byte(status.GetInfo()["config"]), &runtime) != nil {
		return Runtime{}
	}
	return runtime
}
