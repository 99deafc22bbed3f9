package supervisor

import (
	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/version"
)

// NewCommand returns the command line of kerf-mps.
func NewCommand() *cobra.Command {
	var config Config
	command := &cobra.Command{
		Use:          "kerf-mps",
		Short:        "Run the MPS daemons that this node's claims need",
		Version:      version.Version,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE:         func(command *cobra.Command, _ []string) error { return Run(command.Context(), config) },
	}
	flags := command.Flags()
	flags.StringVar((*string)(&config.Dir), "mps-dir", string(mps.DefaultDirectory), "the directory shared with the plugin, at the same path here as on the node")
	flags.StringVar(&config.HostRoot, "host-root", "/", "where the node's root directory is mounted")
	flags.StringVar(&config.DriverRoot, "driver-root", "", "root of the NVIDIA driver on the node (default: search the usual places)")
	return command
}
