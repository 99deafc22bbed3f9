// Package cli is the command line of kerf. It builds without cgo, for Linux,
// macOS and Windows.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/version"
)

// NewCommand returns kerf with all its commands.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:          "kerf",
		Short:        "Get more out of the GPUs of a Kubernetes cluster",
		Version:      version.Version,
		SilenceUsage: true,
	}
	root.AddCommand(newReplayCommand(), newPlanCommand())
	return root
}
