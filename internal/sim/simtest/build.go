package simtest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kerf-gpu/kerf/internal/sim/rootfs"
)

const module = "github.com/kerf-gpu/kerf"

// startDir is the tested package's directory, before a test can leave it.
var startDir, errStartDir = os.Getwd()

// build compiles the library and the tools into a directory.
func build(into string) error {
	source, err := goCommand(startDir, "list", "-m", "-f", "{{.Dir}}", module)
	if err := errors.Join(errStartDir, err); err != nil {
		return err
	}
	var group errgroup.Group
	for product, args := range map[string][]string{
		rootfs.LibraryProduct: {"-buildmode=c-shared", "./cmd/kerf-sim/nvml"},
		rootfs.ToolsProduct:   {"./cmd/kerf-sim/tools"},
	} {
		group.Go(func() error {
			// Debugging information would double the time that linking takes.
			common := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", filepath.Join(into, product)}
			_, err := goCommand(source, append(common, args...)...)
			return err
		})
	}
	return errors.Join(group.Wait(), dependOn(filepath.Join(source, "internal/sim")))
}

// dependOn lists the directories below dir. That makes go test, which cannot
// see what the products are built from, drop its cached result when they change.
func dependOn(dir string) error {
	return filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err })
}

func goCommand(dir string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, stderr.String())
	}
	return strings.TrimSpace(string(out)), nil
}
