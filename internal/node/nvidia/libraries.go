package nvidia

import (
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// LinkLibraries makes dir a library path for the driver's programs. The
// directory that the libraries lie in would bring in the node's libc as well.
func (r Root) LinkLibraries(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	source := filepath.Dir(r.Library)
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasPrefix(name, "libcuda.so") && !strings.HasPrefix(name, "libnvidia-") {
			continue
		}
		target, err := securejoin.SecureJoin(r.Driver, filepath.Join(strings.TrimPrefix(source, r.Driver), name))
		if err != nil {
			return err
		}
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
