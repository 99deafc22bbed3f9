// Package nvidia is Kerf's only way to NVIDIA's software: NVML, nvidia-smi and
// the container toolkit.
package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

const libraryName = "libnvidia-ml.so.1"

var (
	// A containerised driver outranks what the host may have left over.
	usualRoots  = []string{"/run/nvidia/driver", "/", "/home/kubernetes/bin/nvidia", "/opt/nvidia", "/usr/local/glibc"}
	libraryDirs = []string{
		"usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu",
		"lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "usr/lib", "lib",
	}
	binaryDirs = []string{"usr/bin", "usr/sbin", "bin", "sbin", "usr/local/bin", "opt/bin"}
)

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
// host, or only at override, a path on that node.
func FindRoot(host, override string) (Root, error) {
	candidates := usualRoots
	if override != "" {
		candidates = []string{override}
	}
	for _, candidate := range candidates {
		driver, err := securejoin.SecureJoin(host, candidate)
		if err != nil {
			return Root{}, err
		}
		library, ok := findFile(driver, libraryDirs, libraryName)
		if !ok {
			continue
		}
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
		}, nil
	}
	return Root{}, fmt.Errorf("no NVIDIA driver found: %s is in none of %s under %s; install the driver, or name its root with --driver-root (chart value driverRoot)",
		libraryName, strings.Join(libraryDirs, ", "), strings.Join(candidates, ", "))
}

// OnNode returns the driver's root as the node sees it.
func (r Root) OnNode() string {
	return filepath.Join("/", strings.TrimPrefix(r.Driver, filepath.Clean(r.Host)))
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

// findFile follows links as the node would, and accepts regular files only.
func findFile(root string, dirs []string, name string) (string, bool) {
	for _, dir := range dirs {
		path, err := securejoin.SecureJoin(root, filepath.Join(dir, name))
		if err != nil {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, true
		}
	}
	return "", false
}

// BootID changes when the node reboots. It is empty where the kernel has none.
func (r Root) BootID() string {
	id, _ := os.ReadFile(filepath.Join(r.Proc, "sys/kernel/random/boot_id"))
	return strings.TrimSpace(string(id))
}
