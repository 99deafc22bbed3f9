package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/report"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/version"
)

func newReportCommand(cluster *cluster) *cobra.Command {
	var path string
	var pricing costOptions
	command := &cobra.Command{
		Use:   "report -o FILE",
		Short: "Write one HTML page with the fleet, its use, its cost and the consolidation plan",
		Long: `Write one HTML page with the fleet, its use, its cost and the consolidation plan.

The page loads nothing and runs no script, so it can be mailed. It names namespaces,
pods and claims. Cost and use over time need --prometheus, and take the flags of cost.`,
		Example: `  kerf report -o fleet.html
  kerf report -o fleet.html --prometheus http://localhost:9090 --prices deployments/cost/prices.csv --window 30d`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.Flags().StringVarP(&path, "output", "o", "", "`FILE` to write, or - for standard output")
	cobra.CheckErr(command.MarkFlagRequired("output"))
	cobra.CheckErr(command.MarkFlagFilename("output", "html"))
	pricing.addFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if path == "" || slices.Contains(outputs, path) {
			return usagef("-o names the page's file, as in -o fleet.html; status and cost print its figures as json or yaml")
		}
		p := &report.Page{Version: version.Version, Time: time.Now()}
		// A flag of cost's without a Prometheus is refused there.
		if pricing.given() || slices.ContainsFunc([]string{"prices", "outcomes", "opencost", "window", "end"}, command.Flags().Changed) {
			if p.Cost, err = pricing.report(command, cluster); err != nil {
				return err
			}
			warn(command, p.Cost.Warnings...)
		}
		if err := readCluster(command, cluster, p); err != nil {
			return err
		}
		warn(command, p.Warnings...)
		// An earlier report is replaced only by a whole one.
		var html bytes.Buffer
		if err := p.Write(&html); err != nil {
			return err
		}
		if path == "-" {
			_, err := html.WriteTo(command.OutOrStdout())
			return err
		}
		if err := os.WriteFile(path, html.Bytes(), 0o666); err != nil {
			return fmt.Errorf("%w; give -o a file in a folder that you can write to", err)
		}
		command.PrintErrln("Wrote", oneLine(path))
		return nil
	}
	return command
}

func readCluster(command *cobra.Command, cluster *cluster, p *report.Page) error {
	client, err := cluster.client()
	if err != nil {
		return err
	}
	sources, err := status.Read(command.Context(), client, status.Scope{Driver: cluster.driver})
	if err != nil {
		return err
	}
	config, _ := cluster.loader.RawConfig() // The client was made from it.
	p.Cluster, p.Fleet, p.Usage = cmp.Or(cluster.overrides.CurrentContext, config.CurrentContext, cluster.host), status.Build(sources), sources.Usage
	p.Warnings = p.Fleet.Warnings

	var plan v1alpha1.GPUConsolidation
	switch err := snapshot.GetKerf(command.Context(), client, &plan, "gpuconsolidations", v1alpha1.ConsolidationName); {
	case err == nil:
		p.Plan = &plan.Status
	case !apierrors.IsNotFound(err):
		p.Warnings = append(p.Warnings, fmt.Sprint("the consolidation plan is left out: ", err))
	}
	return nil
}
