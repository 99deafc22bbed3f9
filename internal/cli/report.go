package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/cli/report"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/version"
)

func newReportCommand(cluster *cluster) *cobra.Command {
	var path string
	var pricing costOptions
	var judging recommendOptions
	command := &cobra.Command{
		Use:   "report -o FILE",
		Short: "Write one HTML page with the fleet, its use, its cost, its waste and the consolidation plan",
		Long: `Write one HTML page with the fleet, its use, its cost, its waste and the consolidation plan.

The page loads nothing and runs no script, so it can be mailed. It names namespaces,
pods and claims. Cost, waste and use over time need --prometheus, and take the flags
of cost and recommend.`,
		Example: `  kerf report -o fleet.html
  kerf report -o fleet.html --prometheus http://localhost:9090 --prices deployments/cost/prices.csv --window 30d`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.Flags().StringVarP(&path, "output", "o", "", "`FILE` to write, or - for standard output")
	cobra.CheckErr(command.MarkFlagRequired("output"))
	cobra.CheckErr(command.MarkFlagFilename("output", "html"))
	pricing.addFlags(command)
	judging.addFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if path == "" || slices.Contains(outputs, path) {
			return usagef("-o names the page's file, as in -o fleet.html; status and cost print its figures as json or yaml")
		}
		options, err := judging.parse()
		if err != nil {
			return err
		}
		p := &report.Page{Version: version.Version, Time: time.Now()}
		// A flag of cost's without a Prometheus is refused there.
		if pricing.given() || slices.ContainsFunc([]string{"prices", "outcomes", "opencost", "window", "end", "headroom", "min-history", "allow-sharing"}, command.Flags().Changed) {
			if err := addHistory(command, cluster, &pricing, options, p); err != nil {
				return err
			}
		}
		if err := readCluster(command, cluster, p); err != nil {
			return err
		}
		warn(command, p.Warnings...)
		return savePage(command, path, p.Write)
	}
	return command
}

// addHistory adds cost and waste, for one window. Either may be left out, but not both.
func addHistory(command *cobra.Command, cluster *cluster, pricing *costOptions, options recommend.Options, p *report.Page) error {
	source := pricing.prometheusOptions
	priced, unpriced := pricing.report(command, cluster)
	switch {
	case errors.Is(unpriced, cost.ErrNoSamples):
		p.Warnings = append(p.Warnings, fmt.Sprint("cost and use over time are left out: ", unpriced))
	case unpriced != nil:
		return unpriced
	default:
		p.Cost, source.end = priced, priced.End.Format(time.RFC3339)
		warn(command, priced.Warnings...)
	}
	past, live, err := readWorkloads(command, cluster, &source)
	if err != nil && unpriced != nil {
		return err
	} else if err != nil {
		p.Warnings = append(p.Warnings, fmt.Sprint("waste is left out: ", err))
		return command.Context().Err()
	}
	p.Sizes = recommend.Build(past, live, options)
	warn(command, p.Sizes.Warnings...)
	if pricing.priceList != nil {
		p.WasteCost, err = report.PriceWaste(past, p.Sizes, pricing.priceList)
	}
	return err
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
	p.Warnings = append(p.Warnings, p.Fleet.Warnings...)

	var plan v1alpha1.GPUConsolidation
	switch err := snapshot.GetKerf(command.Context(), client, &plan, "gpuconsolidations", v1alpha1.ConsolidationName); {
	case err == nil:
		p.Plan = &plan.Status
	case !apierrors.IsNotFound(err):
		p.Warnings = append(p.Warnings, fmt.Sprint("the consolidation plan is left out: ", err))
	}
	return nil
}
