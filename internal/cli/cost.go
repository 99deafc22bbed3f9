package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/table"
	"github.com/kerf-gpu/kerf/internal/cli/textfile"
)

const (
	prometheusVariable = "KERF_PROMETHEUS"
	tokenVariable      = "KERF_PROMETHEUS_TOKEN"
	tenantVariable     = "KERF_PROMETHEUS_TENANT"
	maxTokenBytes      = 64 << 10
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
	prometheus, tokenFile, openCost string
	tenant                          string
	byQuota                         bool
	labels                          map[string]string
	window, end                     string
	prices, outcomes                string
	order                           table.DateOrder
}

func (o *costOptions) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.prometheus, "prometheus", "", "`URL` of the Prometheus that scrapes Kerf, or service/NAMESPACE/NAME:PORT (default $"+prometheusVariable+")")
	flags.StringVar(&o.tokenFile, "prometheus-token-file", "", "`FILE` with a bearer token for it (default: the token in $"+tokenVariable+")")
	flags.StringVar(&o.tenant, "prometheus-tenant", "", "`NAME` of the tenant in Mimir, sent as X-Scope-OrgID (default $"+tenantVariable+")")
	flags.StringToStringVar(&o.labels, "prometheus-label", nil, "read only series with this `NAME=VALUE`, if it holds several clusters")
	flags.StringVar(&o.window, "window", "7d", "`LENGTH` of the time to price, as in 36h, 7d or 1w")
	flags.StringVar(&o.end, "end", "", "`TIME` at which the window ends, in UTC unless it has a zone (default now)")
	flags.StringVar(&o.prices, "prices", "", "CSV `FILE` of prices for one GPU and hour (default: OpenCost's, from Prometheus)")
	flags.StringVar(&o.openCost, "opencost", "", "`URL` of OpenCost's API, or service/NAMESPACE/NAME:PORT, to add CPU and memory")
	flags.StringVar(&o.outcomes, "outcomes", "", "CSV or JSON Lines `FILE` of results, for the cost of each verified one")
	addDateOrderFlag(command, &o.order)
	completeFlag(command, "window", choices("1h", "24h", "7d", "30d"))
	for _, flag := range []string{"prometheus", "prometheus-tenant", "prometheus-label", "end", "opencost"} {
		completeFlag(command, flag, cobra.NoFileCompletions)
	}
}

// given says whether a Prometheus was named.
func (o *costOptions) given() bool { return o.address() != "" }

func (o *costOptions) address() string { return cmp.Or(o.prometheus, os.Getenv(prometheusVariable)) }

// report leaves the report's warnings for the caller to show.
func (o *costOptions) report(command *cobra.Command, cluster *cluster) (*cost.Report, error) {
	if !o.given() {
		return nil, usagef("name a Prometheus with --prometheus or $%s", prometheusVariable)
	}
	request := cost.Request{Labels: o.labels, Namespace: cluster.namespaceFlag(), ByQuota: o.byQuota}
	var err error
	if request.Start, request.End, err = o.times(time.Now()); err != nil {
		return nil, err
	}
	if err := o.connect(&request, cluster); err != nil {
		return nil, err
	}
	if o.prices != "" {
		if request.Prices, err = cost.ReadPrices(o.prices); err != nil {
			return nil, err
		}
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

func (o *costOptions) times(now time.Time) (start, end time.Time, err error) {
	window, err := table.ParseDuration(o.window)
	if err != nil || window < time.Second || window > cost.MaxDays*24*time.Hour {
		return start, end, usagef("--window is %q; write a length as in 36h, 7d or 1w, from a second to %d days", o.window, cost.MaxDays)
	}
	if o.end == "" || o.end == "now" {
		return now.Add(-window), now, nil
	}
	moment, err := table.ParseMoment(o.end, o.order)
	switch {
	case errors.Is(err, table.ErrDateOrder):
		return start, end, usagef("--end is %q: %w", o.end, err)
	case err != nil || !moment.HasDate || moment.Year() < 2000:
		return start, end, usagef("--end is %q; write a time as in 2026-03-02, \"2026-03-02 17:00\" or 2026-03-02T17:00:00+01:00", o.end)
	case moment.After(now.Add(time.Minute)):
		return start, end, usagef("--end is %q, which has not come yet: it is %s; give an earlier time, or none", o.end, now.UTC().Format(time.RFC3339))
	}
	return moment.Add(-window), moment.Time, nil
}

func (o *costOptions) connect(request *cost.Request, cluster *cluster) error {
	address, err := cost.ParseAddress(o.address())
	if err != nil {
		return usagef("--prometheus: %w", err)
	}
	token, err := o.token()
	if err != nil {
		return err
	}
	tenant := cmp.Or(o.tenant, os.Getenv(tenantVariable))
	if !fitsHeader(tenant) {
		return usagef("the tenant is %q; write its name in ASCII, without spaces", tenant)
	}
	if request.Prometheus, err = address.Connect("Prometheus", token, cluster.restConfig); err != nil {
		return err
	}
	if tenant != "" {
		request.Prometheus = request.Prometheus.ForTenant(tenant)
	}
	if o.openCost == "" {
		return nil
	}
	if address, err = cost.ParseAddress(o.openCost); err != nil {
		return usagef("--opencost: %w", err)
	}
	openCost, err := address.Connect("OpenCost", "", cluster.restConfig)
	request.OpenCost = &openCost
	return err
}

func (o *costOptions) token() (string, error) {
	if o.tokenFile == "" {
		return strings.TrimSpace(os.Getenv(tokenVariable)), nil
	}
	file, err := os.Open(o.tokenFile)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := textfile.Read(file, maxTokenBytes)
	if err != nil && !errors.Is(err, textfile.ErrTooLarge) {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	if token == "" || !fitsHeader(token) {
		return "", fmt.Errorf("%s holds no token; save the token alone, on one line, in UTF-8", o.tokenFile)
	}
	return token, nil
}

func fitsHeader(word string) bool {
	return !strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII })
}
