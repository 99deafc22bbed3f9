package cli

import (
	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

func newCostCommand(cluster *cluster) *cobra.Command {
	var options costOptions
	command := &cobra.Command{
		Use:   "cost --prometheus URL",
		Short: "Show what the GPUs cost, by namespace and workload",
		Long: `Show what the GPUs cost, by namespace and workload: busy, held but idle, and unallocated.

A claim pays for its fraction of a GPU, which is the mean of its parts of the compute and
of the memory, from Prepare to Unprepare. The parts add up to the GPUs' cost, to the cent.
Time in which a plugin was down or silent is in the total, as unrecorded. Time without a
price is listed, and is in no cost. -n lists one namespace.

The price list is CSV, with a price for one GPU and hour, and a model, a node or both.
Without it, the prices are OpenCost's node_gpu_hourly_cost in the same Prometheus.

Outcomes are CSV or JSON Lines, with id, workload, finished, deadline and passed.
A result is verified if it passed and was on time. Each id counts once.`,
		Example: `  kerf cost --prometheus http://localhost:9090 --prices deployments/cost/prices.csv
  kerf cost --prometheus service/monitoring/prometheus-operated:9090 --opencost service/opencost/opencost:9003
  kerf cost --prometheus http://mimir:8080/prometheus --prometheus-tenant ml --group-by quota
  kerf cost --window 30d --end 2026-04-01 -n search --outcomes results.jsonl -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(command)
	options.addFlags(command)
	groupBy := command.Flags().String("group-by", "namespace", "`GROUP` for the rows: namespace or quota")
	completeFlag(command, "group-by", choices("namespace", "quota"))
	command.RunE = func(command *cobra.Command, _ []string) error {
		if options.byQuota = *groupBy == "quota"; !options.byQuota && *groupBy != "namespace" {
			return usagef("--group-by is %q; write namespace or quota", *groupBy)
		}
		report, err := options.report(command, cluster)
		if err != nil {
			return err
		}
		warn(command, report.Warnings...)
		return write(command, format, report, printCost)
	}
	return command
}

// costOptions are the flags of the commands that price GPU time.
type costOptions struct {
	prometheusOptions
	prices, outcomes, openCost string
	byQuota                    bool
	// priceList is set once report has read it.
	priceList *cost.PriceList
}

func (o *costOptions) addFlags(command *cobra.Command) {
	o.prometheusOptions.addFlags(command, "Kerf", "price")
	flags := command.Flags()
	flags.StringVar(&o.prices, "prices", "", "CSV `FILE` of prices for one GPU and hour (default: OpenCost's, from Prometheus)")
	flags.StringVar(&o.openCost, "opencost", "", "`URL` of OpenCost's API, or service/NAMESPACE/NAME:PORT, to add CPU and memory")
	flags.StringVar(&o.outcomes, "outcomes", "", "CSV or JSON Lines `FILE` of results, for the cost of each verified one")
	completeFlag(command, "opencost", cobra.NoFileCompletions)
}

// report leaves the report's warnings for the caller to show.
func (o *costOptions) report(command *cobra.Command, cluster *cluster) (*cost.Report, error) {
	source, err := o.connect(cluster)
	if err != nil {
		return nil, err
	}
	request := cost.Request{
		Prometheus: source.Prometheus, Labels: source.Labels, Start: source.Start, End: source.End,
		Namespace: cluster.namespaceFlag(), ByQuota: o.byQuota,
	}
	if request.OpenCost, err = o.connectOpenCost(cluster); err != nil {
		return nil, err
	}
	if o.prices != "" {
		if o.priceList, err = cost.ReadPrices(o.prices); err != nil {
			return nil, err
		}
		request.Prices = o.priceList
	}
	if o.outcomes != "" {
		if request.Outcomes, err = cost.ReadOutcomes(o.outcomes, o.order); err != nil {
			return nil, err
		}
	}
	// A bar that cannot be drawn is no reason to stop.
	bar := newProgressBar(command.ErrOrStderr(), "Reading Prometheus", 100)
	defer func() { _ = bar.Finish() }()
	request.Progress = func(done float64) { _ = bar.Set(int(done * 99)) }
	return cost.Compute(command.Context(), request)
}

func (o *costOptions) connectOpenCost(cluster *cluster) (*prom.Endpoint, error) {
	if o.openCost == "" {
		return nil, nil
	}
	address, err := prom.ParseAddress(o.openCost)
	if err != nil {
		return nil, usagef("--opencost: %w", err)
	}
	openCost, err := address.Connect("OpenCost", "", cluster.restConfig)
	return &openCost, err
}
