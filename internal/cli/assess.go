package cli

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/assess"
	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func newAssessCommand(cluster *cluster) *cobra.Command {
	var options assessOptions
	var destination string
	command := &cobra.Command{
		Use:   "assess",
		Short: "Show what Kerf would save on a cluster that has only NVIDIA's device plugin",
		Long: `Show what Kerf would save on a cluster that has only NVIDIA's device plugin.

It says how many GPUs are allocated, and how many nodes the same pods would need if Kerf
packed them. With dcgm-exporter's metrics it adds how many GPUs do work, the nodes needed
at the sizes of kerf recommend, and the ten workloads that waste most.

It needs the right to list nodes and pods, and changes nothing.`,
		Example: `  kerf assess
  kerf assess --prometheus http://localhost:9090 --prices deployments/cost/prices.csv -o assessment.html
  kerf assess --prometheus service/monitoring/prometheus-operated:9090 --window 30d --allow-sharing -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.Flags().StringVarP(&destination, "output", "o", string(outputText), "`FORMAT`: text, json or yaml, or a file ending in .html for a page with charts")
	completeFlag(command, "output", choices(append(slices.Clone(outputs), "assessment.html")...))
	options.addFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		isPage := slices.Contains([]string{".html", ".htm"}, strings.ToLower(filepath.Ext(destination)))
		if !isPage && !slices.Contains(outputs, destination) {
			return usagef("-o is %q; write text, json, yaml or a file such as assessment.html", destination)
		}
		report, err := options.report(command, cluster)
		if err != nil {
			return err
		}
		warn(command, report.Warnings...)
		if !isPage {
			return write(command, new(output(destination)), report, printAssessment)
		}
		command.PrintErrln(oneLine(report.Headline()))
		return savePage(command, destination, report.WritePage)
	}
	return command
}

type assessOptions struct {
	source        prometheusOptions
	judging       recommendOptions
	prices, board string
}

func (o *assessOptions) addFlags(command *cobra.Command) {
	o.source.addFlags(command, "dcgm-exporter", "read")
	o.judging.addFlags(command)
	command.Flags().StringVar(&o.prices, "prices", "", "CSV `FILE` of prices for one GPU and hour, as for kerf cost")
	command.Flags().StringVar(&o.board, "board", "", "`NAME` of the board on nodes whose labels name none, as in A100-80GB")
	var boards []string
	for _, model := range gpu.Models() {
		boards = append(boards, model.Name)
	}
	completeFlag(command, "board", choices(boards...))
}

// parse reads all that needs no server.
func (o *assessOptions) parse(command *cobra.Command, cluster *cluster) (options assess.Options, err error) {
	if cluster.namespaceFlag() != "" {
		return options, usagef("nodes are shared by all namespaces, so leave out -n")
	}
	if err := assess.CheckBoard(o.board); err != nil {
		return options, usagef("--board: %w", err)
	}
	for _, flag := range []string{"window", "end", "headroom", "min-history", "allow-sharing"} {
		if command.Flags().Changed(flag) && !o.source.given() {
			return options, usagef("--%s needs metrics; name a Prometheus with --prometheus or $%s", flag, prometheusVariable)
		}
	}
	if options.Rules, err = o.judging.parse(); err != nil || o.prices == "" {
		return options, err
	}
	if options.Prices, err = cost.ReadPrices(o.prices); err == nil {
		options.Currency = options.Prices.Currency()
	}
	return options, err
}

func (o *assessOptions) report(command *cobra.Command, cluster *cluster) (*assess.Report, error) {
	options, err := o.parse(command, cluster)
	if err != nil {
		return nil, err
	}
	client, err := cluster.client()
	if err != nil {
		return nil, err
	}
	var warnings []string
	if o.source.given() {
		options.History, options.Live, err = readWorkloads(command, cluster, &o.source)
		if errors.Is(err, history.ErrNoSamples) {
			warnings = append(warnings, err.Error()+".")
		} else if err != nil {
			return nil, err
		}
	}
	// A bar that cannot be drawn is no reason to stop.
	bar := newProgressBar(command.ErrOrStderr(), "Reading and packing the pods", -1)
	defer func() { _ = bar.Finish() }()
	found, err := assess.Read(command.Context(), client, cluster.driver, assess.NewUnlabelled(options.History, o.board), func() { _ = bar.Add(1) })
	if err != nil {
		return nil, err
	}
	if !found.HasGPUs() {
		_ = bar.Finish()
		return nil, nothingToAssess(command, found)
	}
	report, err := assess.Assess(found, options)
	if err != nil {
		return nil, err
	}
	config, _ := cluster.loader.RawConfig() // The client was made from it.
	report.Cluster, report.Time = cmp.Or(cluster.overrides.CurrentContext, config.CurrentContext, cluster.host), time.Now().UTC().Truncate(time.Second)
	report.Warnings = append(report.Warnings, warnings...)
	return report, nil
}

func nothingToAssess(command *cobra.Command, found *assess.Cluster) error {
	if found.UsesDRA() {
		command.PrintErrln("Kerf or another DRA driver already serves this cluster's GPUs. With Kerf, kerf recommend finds the waste, and kerf report shows it.")
	} else {
		command.PrintErrln("No node offers nvidia.com/gpu. Check --context, and that NVIDIA's device plugin runs. If Kerf serves the GPUs, use kerf recommend and kerf report.")
	}
	return errNo
}
