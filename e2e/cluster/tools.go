package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/kerf-gpu/kerf/e2e/machine"
)

// cniDirs are where distributions install the CNI plugins.
var cniDirs = []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"}

// RepoRoot returns the checkout that holds the working directory.
func RepoRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "kubernetes", "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory must be inside a checkout of Kerf")
}

// tools says where a cluster's programs are.
type tools struct {
	Init         string
	ControlPlane []machine.Bind
	Node         []machine.Bind
}

func findTools(repo string, config Config) (tools, error) {
	kubernetes := "kubernetes"
	if config.Version != Current {
		kubernetes += "-" + string(config.Version)
	}
	finder := toolFinder{dir: filepath.Join(repo, ".local", "tools")}
	found := tools{
		Init: finder.built("", "kerf-init").Source,
		ControlPlane: []machine.Bind{
			finder.built("etcd", "etcd"),
			finder.built(kubernetes, "kube-apiserver"),
			finder.built(kubernetes, "kube-controller-manager"),
			finder.built(kubernetes, "kube-scheduler"),
		},
	}
	if len(config.Nodes) > 0 {
		found.Node = []machine.Bind{
			finder.built(kubernetes, "kubelet"),
			finder.built(kubernetes, "kube-proxy"),
			finder.built("containerd", "containerd"),
			finder.built("containerd", "containerd-shim-runc-v2"),
			finder.built("containerd", "ctr"),
			finder.packaged("runc"),
			finder.cniPlugins(),
		}
	}
	if config.KEDA {
		found.Node = append(found.Node, finder.built("keda", "operator"), finder.built("keda", "adapter"))
	}
	if config.Kueue {
		found.Node = append(found.Node, finder.built("kueue", "kueue"))
	}
	return found, finder.err
}

// toolFinder remembers the first program that it could not find.
type toolFinder struct {
	dir string
	err error
}

func (f *toolFinder) fail(what, target string) {
	if f.err == nil {
		f.err = fmt.Errorf("cannot find %s: run `make %s`", what, target)
	}
}

// built resolves links, so that a new build of a tool counts as a new tool.
func (f *toolFinder) built(module, program string) machine.Bind {
	link := filepath.Join(f.dir, module, program)
	path, err := filepath.EvalSymlinks(link)
	if err != nil {
		f.fail(link, "e2e-tools")
	}
	return machine.Bind{Source: path, Target: filepath.Join(machine.BinDir, program)}
}

func (f *toolFinder) packaged(program string) machine.Bind {
	path, err := exec.LookPath(program)
	if err != nil {
		f.fail(program, "packages")
	}
	return machine.Bind{Source: path, Target: filepath.Join(machine.BinDir, program)}
}

func (f *toolFinder) cniPlugins() machine.Bind {
	for _, dir := range cniDirs {
		if _, err := os.Stat(filepath.Join(dir, "bridge")); err == nil {
			return machine.Bind{Source: dir, Target: "/opt/cni/bin"}
		}
	}
	f.fail("the CNI plugins", "packages")
	return machine.Bind{}
}
