package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/renameio/v2"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-gpu/kerf/e2e/rig"
)

const floorCommand = "floor"

// TestMain lets this binary be the floor's process too.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == floorCommand {
		fmt.Fprintln(os.Stderr, serveFloor(os.Args[2], os.Args[3]))
		os.Exit(1)
	}
	m.Run()
}

func startFloor(r *rig.Rig) *rig.Plugin {
	dir := filepath.Join(r.Dir, "floor")
	plugin := r.Launch(exec.Command(os.Args[0], floorCommand, r.Cluster.Kubeconfig(), dir))
	r.Register(plugin, dir)
	return plugin
}

// floor is the least that a driver can be: upstream's helper, with no lock and
// no rate limit, and one synced file for each claim.
type floor struct{ dir string }

func serveFloor(kubeconfig, dir string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	registry := filepath.Join(dir, "plugins_registry")
	if err := os.MkdirAll(registry, 0o700); err != nil {
		return err
	}
	_, err = kubeletplugin.Start(context.Background(), floor{dir},
		kubeletplugin.DriverName(rig.Driver),
		kubeletplugin.KubeClient(kubernetes.NewForConfigOrDie(config)),
		kubeletplugin.PluginDataDirectoryPath(dir),
		kubeletplugin.RegistrarDirectoryPath(registry),
		kubeletplugin.Serialize(false),
		kubeletplugin.HealthService(false),
	)
	if err != nil {
		return err
	}
	select {}
}

func (f floor) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		err := renameio.WriteFile(filepath.Join(f.dir, string(claim.UID)), []byte(claim.Name), 0o600, renameio.WithTempDir(f.dir))
		results[claim.UID] = kubeletplugin.PrepareResult{Err: err}
	}
	return results, nil
}

func (f floor) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		results[claim.UID] = os.Remove(filepath.Join(f.dir, string(claim.UID)))
	}
	return results, nil
}

func (floor) HandleError(_ context.Context, err error, message string) {
	fmt.Fprintln(os.Stderr, message, err)
}

func (floor) WatchHealthStatus(context.Context, chan<- kubeletplugin.DeviceHealthReport) error {
	return kubeletplugin.ErrHealthNotSupported
}
