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

// Runtime returns an obstacle if the container runtime says that it has CDI
// off. It would start containers without their GPUs, and report no error.
func (n Node) Runtime(ctx context.Context) []Obstacle {
	for _, socket := range runtimeSockets {
		path := filepath.Join(n.HostRoot, socket)
		if _, err := os.Stat(path); err != nil {
			continue
		}
		if !saysCDIIsOff(ctx, path) {
			return nil
		}
		return []Obstacle{{NoCDI, fmt.Sprintf(
			"The container runtime at /%s has CDI off, so Kerf hands out no GPU here; set enable_cdi = true in containerd's CRI config and restart it", socket)}}
	}
	return nil
}

func saysCDIIsOff(ctx context.Context, socket string) bool {
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return false
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := runtimeapi.NewRuntimeServiceClient(conn).Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	var config struct {
		EnableCDI *bool `json:"enableCDI"`
	}
	return err == nil && json.Unmarshal([]byte(status.GetInfo()["config"]), &config) == nil && config.EnableCDI != nil && !*config.EnableCDI
}
