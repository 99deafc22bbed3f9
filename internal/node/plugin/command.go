package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-gpu/kerf/internal/incluster"
	"github.com/kerf-gpu/kerf/internal/node/usage"
	"github.com/kerf-gpu/kerf/internal/version"
)

// NewCommand returns the command line of kerf-plugin.
func NewCommand() *cobra.Command {
	var (
		options    Options
		kubeconfig string
	)
	command := &cobra.Command{
		Use:               "kerf-plugin",
		Short:             "Publish this node's NVIDIA GPUs through DRA, and prepare them for claims",
		Version:           version.Version,
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return options.complete() },
		RunE: func(command *cobra.Command, _ []string) error {
			config, err := incluster.Config("kerf-plugin", kubeconfig)
			if err != nil {
				return fmt.Errorf("find the API server: %w; run in a pod, pass --kubeconfig, or use the discover command", err)
			}
			config.ContentType = runtime.ContentTypeProtobuf
			limitFootprint()
			return Run(command.Context(), options, config)
		},
	}
	command.CompletionOptions.DisableDefaultCmd = true
	options.addNodeFlags(command.PersistentFlags())
	options.addServeFlags(command.Flags())
	command.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig to use outside a pod")
	incluster.AddVerbosityFlag(command.PersistentFlags())

	command.AddCommand(newCheckCommand(&options), &cobra.Command{
		Use:     "discover",
		Short:   "Print the ResourceSlices that this node would publish",
		Long:    "Print the ResourceSlices that this node would publish on Kubernetes 1.37, as YAML.\nIt needs no cluster and changes no GPU.",
		Example: "  kerf-plugin discover\n  kerf-plugin discover --driver-root /run/nvidia/driver",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return Discover(command.Context(), options, command.OutOrStdout())
		},
	})
	return command
}

func (o *Options) complete() (err error) {
	if min(o.ScanInterval, o.GPUDeadline, o.CollectInterval) <= 0 {
		return errors.New("--scan-interval, --gpu-deadline and --collect-interval must be above zero")
	}
	if o.SampleInterval != 0 && o.SampleInterval < usage.MinInterval {
		return fmt.Errorf("--sample-interval is %v; give at least %v, or 0 for no sampling", o.SampleInterval, usage.MinInterval)
	}
	hostname, _ := os.Hostname()
	o.NodeName = cmp.Or(o.NodeName, os.Getenv("NODE_NAME"), strings.ToLower(hostname))
	if o.HostRoot, err = filepath.Abs(o.HostRoot); err != nil {
		return err
	}
	if o.HostRoot == "/" && o.DriverRoot != "" {
		o.DriverRoot, err = filepath.Abs(o.DriverRoot)
	}
	return err
}
