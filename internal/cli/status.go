package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-gpu/kerf/internal/cli/status"
)

// mostGPURows keeps the default output to about a screen.
const mostGPURows = 48

func newStatusCommand(cluster *cluster) *cobra.Command {
	var selector string
	var all bool
	command := &cobra.Command{
		Use:   "status [NODE...]",
		Short: "Show how each GPU is cut, who holds it, and what is free",
		Long: fmt.Sprintf(`Show how each GPU is cut, who holds it, and what is free.

Free is what a claim could get now. Stranded is lost to the way a GPU is cut, such as
a slice that no profile fits. Unavailable is tainted, withheld, or on a node that is
cordoned, down or without a working plugin. Above %d GPUs the default is a summary,
with a map of the nodes and the GPUs that need attention.`, mostGPURows),
		Example: `  kerf status
  kerf status node-1 node-2
  kerf status -l topology.kubernetes.io/zone=west --all
  kerf status -o json | jq .totals`,
		ValidArgsFunction: cluster.complete(listNodeNames),
	}
	format := addOutputFlag(command)
	command.Flags().StringVarP(&selector, "selector", "l", "", "show only the nodes with these labels")
	completeFlag(command, "selector", cobra.NoFileCompletions)
	command.Flags().BoolVar(&all, "all", false, "show a row for each GPU, however many there are")

	command.RunE = func(command *cobra.Command, nodes []string) (err error) {
		scope := status.Scope{Driver: cluster.driver, Names: nodes}
		if selector != "" {
			if scope.Labels, err = labels.Parse(selector); err != nil {
				return usagef("--selector takes node labels, such as zone=west: %w", err)
			}
		}
		client, err := cluster.client()
		if err != nil {
			return err
		}
		sources, err := status.Read(command.Context(), client, scope)
		if err != nil {
			return err
		}
		o := status.Build(sources)
		warn(command, o.Warnings...)
		err = write(command, format, o, func(w io.Writer, o *status.Overview) error {
			switch {
			case o.Totals.GPUs == 0 && selector != "":
				_, err := fmt.Fprintf(w, "No node with those labels has GPUs of %s.\n", oneLine(cluster.driver))
				return err
			case o.Totals.GPUs == 0:
				_, err := fmt.Fprintf(w, "No node publishes GPUs of %s. Run %s doctor to learn why.\n", oneLine(cluster.driver), command.Root().DisplayName())
				return err
			case all || len(nodes) > 0 || o.Totals.GPUs <= mostGPURows:
				return printGPUs(w, o)
			}
			return printSummary(w, o)
		})
		if err == nil && o.Totals.GPUs == 0 {
			return errNo
		}
		return err
	}
	return command
}
