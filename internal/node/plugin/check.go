package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/node/nodecheck"
	"github.com/kerf-gpu/kerf/internal/node/preflight"
)

var errCannotServe = errors.New("a check has failed")

func newCheckCommand(options *Options) *cobra.Command {
	var output string
	command := &cobra.Command{
		Use:     "check",
		Short:   "Say whether Kerf can serve this node",
		Long:    "Say whether Kerf can serve this node, and exit with 0 only if it can.\nIt needs no cluster, and changes no setting, partition or file.",
		Example: "  sudo kerf-plugin check\n  sudo kerf-plugin check --driver-root /run/nvidia/driver -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			asJSON := strings.EqualFold(output, "json")
			if !asJSON && !strings.EqualFold(output, "text") {
				return fmt.Errorf("--output is %q; give text or json", output)
			}
			report := nodecheck.Run(command.Context(), nodecheck.Config{
				Node:       preflight.Node{HostRoot: options.HostRoot, RegistryDir: filepath.Join(options.HostRoot, options.registryDir())},
				DriverRoot: options.DriverRoot,
				HookPath:   options.hookPath(),
				Deadline:   options.GPUDeadline,
			})
			var err error
			if asJSON {
				encoder := json.NewEncoder(command.OutOrStdout())
				encoder.SetIndent("", "  ")
				err = encoder.Encode(report)
			} else {
				err = report.WriteText(command.OutOrStdout())
			}
			if err == nil && !report.CanServe {
				// The report has said why, and a pod's log must stay valid JSON.
				command.SilenceErrors = true
				return errCannotServe
			}
			return err
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "text", "text, or json for a report without any UUID or serial number")
	return command
}
