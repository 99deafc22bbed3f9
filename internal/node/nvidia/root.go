// Package nvidia is the only way from kerf-plugin and kerf-mps to NVIDIA's
// software: NVML, nvidia-smi, the MPS programs and the container toolkit.
package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

const libraryName = "libnvidia-ml.so.1"

// A containerised driver outranks what the host may have left over.
var usualRoots = []string{"/run/nvidia/driver", "/", "/home/kubernetes/bin/nvidia", "/opt/nvidia", "/usr/local/glibc"}

// Root is where the parts of an installed driver are, as this process sees them.
type Root struct {
	// Host is where the node's / is mounted.
	Host string
	// Driver holds the libraries. Library is NVML, with links resolved.
	Driver, Library string
	// DevRoot holds the dev directory.
	DevRoot string
	// Proc and Sys are the kernel's trees.
	Proc, Sys string
}

// FindRoot looks for the driver in the usual places of the node mounted at
// host, or only at override, a path on that node. Of several it takes the one
// that goes with the kernel module, since a process can try only one.
func FindRoot(host, override string) (Root, error) {
	candidates := usualRoots
	if override != "" {
		candidates = []string{override}
	}
	var found []Root
	// The host's cache may list the libraries of a root that comes after it.
	for _, search := range []func(root string) []string{usualLibraries, cachedLibraries} {
		for _, candidate := range candidates {
			driver, err := securejoin.SecureJoin(host, candidate)
			if err != nil {
				return Root{}, err
			}
			for _, library := range search(driver) {
				found = append(found, newRoot(host, driver, library))
			}
		}
		if i := slices.IndexFunc(found, Root.matchesModule); i >= 0 {
			return found[i], nil
		}
	}
	if len(found) > 0 {
		return found[0], nil
	}
	return Root{}, fmt.Errorf("no NVIDIA driver found: under %s, %s is neither in %s nor in any of %s; install the driver, or name its root with --driver-root (chart value driverRoot)",
		strings.Join(candidates, ", "), libraryName, linkerCache, strings.Join(libraryDirs, ", "))
}

func newRoot(host, driver, library string) Root {
	// A driver container brings its own dev, proc and sys.
	holder := func(marker string) string {
		if _, err := os.Stat(filepath.Join(driver, marker)); err == nil {
			return driver
		}
		return host
	}
	return Root{
		Host:    host,
		Driver:  driver,
		Library: library,
		DevRoot: holder("dev/nvidiactl"),
		Proc:    filepath.Join(holder("proc/driver/nvidia"), "proc"),
		Sys:     filepath.Join(holder("sys/bus/pci/devices"), "sys"),
	}
}

// matchesModule says that the library is named after the loaded module's version.
func (r Root) matchesModule() bool {
	module, _ := os.ReadFile(filepath.Join(r.Proc, moduleVersionFile))
	version := strings.TrimPrefix(filepath.Base(r.Library), "libnvidia-ml.so.")
	return strings.Contains(version, ".") && slices.Contains(strings.Fields(string(module)), version)
}

// OnNode returns the driver's root as the node sees it.
func (r Root) OnNode() string {
	return within(r.Host, r.Driver)
}

// Binary finds one of the driver's programs, which some systems keep outside its root.
func (r Root) Binary(name string) (string, error) {
	for _, root := range []string{r.Driver, r.Host} {
		if path, ok := findFile(root, binaryDirs, name); ok {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is in none of %s under %s; install it with the driver", name, strings.Join(binaryDirs, ", "), r.Driver)
}

// BootID changes when the node reboots. It is empty where the kernel has none.
func (r Root) BootID() string {
	return startcheck.BootID(r.Proc)
}
