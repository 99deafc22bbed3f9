package supervisor

import (
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

// installHook copies the hook to where the node's runtime can run it. The copy
// is atomic, since containers may be starting.
func installHook(source string, home mps.Home) error {
	if source == "" {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		source = filepath.Join(filepath.Dir(self), mps.HookName)
	}
	program, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return renameio.WriteFile(home.Hook(), program, 0o755, renameio.WithTempDir(string(home)))
}
