package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/e2e/machine"
)

func TestDownLeavesNothing(t *testing.T) {
	// Longer than the path of a socket may be.
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	c := start(t, Config{Dir: dir, Nodes: []string{""}})
	runWebServer(t, c.Nodes[0], "server")

	var traces []string
	for _, m := range []machine.Machine{c.ControlPlane(), c.Nodes[0].Machine} {
		pid, err := m.PID()
		must(t, err)
		cgroups, err := m.Cgroups()
		must(t, err)
		if len(cgroups) == 0 {
			t.Errorf("%s has no cgroup", m.Dir)
		}
		// A PID namespace ends with its first process, and takes all others along.
		traces = slices.Concat(traces, cgroups, []string{fmt.Sprintf("/proc/%d/root/.", pid)})
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	if strings.Contains(string(mounts), dir) {
		t.Errorf("the cluster's mounts show on the host:\n%s", mounts)
	}

	must(t, c.Down(t.Context()))

	for _, trace := range traces {
		if _, err := os.Stat(trace); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is still there: %v", trace, err)
		}
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("the directory holds %v: %v", files, err)
	}
	if c.checkAPIServer(t.Context()) == nil {
		t.Error("the API server still answers")
	}
}

func TestStartAttachesOnlyToTheSameSoundCluster(t *testing.T) {
	config := Config{Dir: t.TempDir(), APIServerOnly: true}
	c := start(t, config)
	first := clusterID(t, c)

	if clusterID(t, start(t, config)) != first {
		t.Error("a sound cluster was replaced")
	}

	must(t, c.ControlPlane().Stop(t.Context()))
	second := clusterID(t, start(t, config))
	if second == first {
		t.Error("a dead cluster was kept")
	}

	config.FeatureGates = []string{"DRAConsumableCapacity=false"}
	if clusterID(t, start(t, config)) == second {
		t.Error("a cluster with another configuration was kept")
	}
}

func clusterID(t *testing.T, c *Cluster) types.UID {
	t.Helper()
	namespace, err := c.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	must(t, err)
	return namespace.UID
}

func TestControlPlaneAloneSchedulesOntoMadeUpNodes(t *testing.T) {
	c := start(t, Config{})
	_, err := c.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "made-up"},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
	}, metav1.CreateOptions{})
	must(t, err)

	_, err = c.Kubectl(t.Context(), "run", "pod", "--image=unused")
	must(t, err)

	awaitOutput(t, c, "made-up", "get", "pod", "pod", "--output=jsonpath={.spec.nodeName}")
}

func TestStartRejectsBadConfig(t *testing.T) {
	for name, tc := range map[string]struct {
		config Config
		want   string
	}{
		"unknown board":             {Config{Nodes: []string{"Z9000:1"}}, "Z9000"},
		"nodes without a scheduler": {Config{Nodes: []string{"L4"}, APIServerOnly: true}, "cannot have nodes"},
		"version not installed":     {Config{Version: "1.2.3"}, "kubernetes-1.2.3"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.config.Dir = t.TempDir()
			if _, err := Start(t.Context(), tc.config); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got error %v, want one that mentions %q", err, tc.want)
			}
		})
	}
}
