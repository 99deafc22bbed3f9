package cli

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/measure"
	"github.com/kerf-gpu/kerf/internal/cli/measurements"
)

// measureOptions are the flags of kerf measure. Those that need no parsing go straight into the Request.
type measureOptions struct {
	measure.Request
	manifest, body, arrivals, prices string
	sizes, headers                   []string
	price                            string
}

func (o *measureOptions) addFlags(command *cobra.Command) {
	flags, objective, request := command.Flags(), &o.Plan.Objective, &o.Plan.Request
	flags.StringVarP(&o.manifest, "filename", "f", "", "`FILE` with the Deployment, or - for standard input")
	flags.StringSliceVar(&o.sizes, "sizes", nil, "`SIZES` to try: MIG profiles, and gpu for a whole one")
	flags.StringVar(&o.Board, "board", "", "`MODEL` of GPU, as in A100-80GB (default: the one that offers the sizes)")
	flags.IntSliceVar(&o.Batches, "batches", nil, "batch `SIZES` to try, which the pod reads as $(KERF_BATCH) (default: its own, or 1)")
	flags.IntSliceVar(&o.Processes, "processes", nil, "`NUMBERS` of processes under MPS to try, as $(KERF_PROCESSES) (default: its own, or 1)")
	flags.DurationVar(&objective.Latency, "latency", 0, "`TIME` in which a good answer ends, or with --stream brings its first token")
	flags.DurationVar(&objective.Whole, "whole-latency", 0, "`TIME` in which a good stream ends (default: any)")
	flags.Float64Var(&objective.Percentile, "percentile", 99, "`PERCENT` of the requests that must be good")
	flags.IntVar(&o.Port, "port", 0, "`PORT` of the server (default: the pod's only one, or the one named http)")
	flags.StringVar(&request.Path, "path", "", "`PATH` to request (default: /, or with --stream OpenAI's)")
	flags.StringVar(&request.Method, "method", "", "HTTP `METHOD` (default: POST with a body, else GET)")
	flags.StringVar(&o.body, "body", "", "`FILE` with the request's body, or a .jsonl file of bodies to send in turn")
	flags.StringArrayVarP(&o.headers, "header", "H", nil, "a `HEADER` to send, as in \"Authorization: Bearer KEY\"; may be repeated")
	flags.BoolVar(&request.Stream, "stream", false, "ask for an OpenAI-style stream, and time its first token")
	flags.DurationVar(&request.Timeout, "answer-timeout", 2*time.Minute, "`TIME` after which a request is given up, as an error")
	flags.StringVar(&o.arrivals, "arrivals", "even", "`SPACING` of the requests: even, or random as from independent users")
	flags.DurationVar(&o.Plan.Step, "step", 15*time.Second, "least `TIME` for which each rate is held")
	flags.StringVar(&o.File, "measurements", "measurements.csv", "CSV `FILE` to add the rows to")
	flags.StringVar(&o.prices, "prices", "", "CSV `FILE` of prices for one GPU and hour")
	flags.StringVar(&o.price, "price", "", "`PRICE` of one GPU for an hour")
	flags.BoolVar(&o.SameNamespace, "same-namespace", false, "run in the Deployment's namespace, for a pod that needs its volumes or its account")
	flags.DurationVar(&o.ScheduleTimeout, "schedule-timeout", 3*time.Minute, "`TIME` to wait for a node with room")
	flags.DurationVar(&o.StartTimeout, "start-timeout", 20*time.Minute, "`TIME` to wait then for the replica to be ready")
	flags.StringVar(&o.GeneratorImage, "generator-image", "", "Kerf's `IMAGE`, for the load generator (default: the installed plugin's)")
	command.MarkFlagsMutuallyExclusive("price", "prices")
	completeFlag(command, "arrivals", choices("even", "random"))
}

// request lacks what takes a cluster.
func (o *measureOptions) request(command *cobra.Command) (measure.Request, error) {
	for _, parse := range []func(*cobra.Command) error{o.parseShapes, o.checkLoad, o.parseRequest, o.parsePrice} {
		if err := parse(command); err != nil {
			return o.Request, err
		}
	}
	return o.Request, nil
}

func (o *measureOptions) parseShapes(*cobra.Command) error {
	for _, text := range o.sizes {
		size, err := measurements.ParseSize(text)
		if err != nil {
			return usagef("--sizes has %q; %w", text, err)
		}
		if !slices.Contains(o.Sizes, size) {
			o.Sizes = append(o.Sizes, size)
		}
	}
	outside := func(values []int, most int) bool {
		return slices.ContainsFunc(values, func(value int) bool { return value < 1 || value > most })
	}
	switch {
	case len(o.Sizes) == 0:
		return usagef("give the sizes to try, as in --sizes 1g.10gb,2g.20gb,gpu")
	case outside(o.Batches, measurements.MaxBatch):
		return usagef("--batches must be from 1 to %d", measurements.MaxBatch)
	case outside(o.Processes, measurements.MaxProcesses):
		return usagef("--processes must be from 1 to %d", measurements.MaxProcesses)
	}
	o.Batches, o.Processes = slices.Compact(slices.Sorted(slices.Values(o.Batches))), slices.Compact(slices.Sorted(slices.Values(o.Processes)))
	return nil
}

func (o *measureOptions) checkLoad(*cobra.Command) error {
	objective, request := o.Plan.Objective, o.Plan.Request
	switch o.Plan.Random = o.arrivals == "random"; {
	case objective.Latency < time.Millisecond:
		return usagef("give an objective of 1ms or more, as in --latency 200ms")
	case objective.Whole != 0 && (!request.Stream || objective.Whole < objective.Latency):
		return usagef("--whole-latency goes with --stream, and is no less than --latency")
	case !(objective.Percentile >= 50 && objective.Percentile <= 100):
		return usagef("--percentile must be from 50 to 100, as in 99")
	case request.Timeout <= max(objective.Latency, objective.Whole) || request.Timeout > time.Hour:
		return usagef("--answer-timeout is %v; it must be longer than the objective, and 1h at most", request.Timeout)
	case o.Plan.Step < 100*time.Millisecond || o.Plan.Step > 10*time.Minute:
		return usagef("--step must be from 100ms to 10m")
	case o.ScheduleTimeout <= 0 || o.StartTimeout <= 0:
		return usagef("--schedule-timeout and --start-timeout must be more than 0")
	case !o.Plan.Random && o.arrivals != "even":
		return usagef("--arrivals is %q; write even or random", o.arrivals)
	case o.Port < 0 || o.Port > 65535:
		return usagef("--port must be from 1 to 65535")
	case o.File == "" || o.File == "-":
		return usagef("--measurements must name a file; -o json prints the rows")
	}
	return nil
}

func (o *measureOptions) parseRequest(command *cobra.Command) (err error) {
	request := &o.Plan.Request
	request.Header, request.Method = http.Header{}, strings.ToUpper(request.Method)
	for i, header := range o.headers {
		name, value, ok := strings.Cut(header, ":")
		if value = strings.TrimSpace(value); !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			// Its text may be a secret.
			return usagef(`--header number %d is not a header; write "Name: value"`, i+1)
		}
		request.Header.Add(name, value)
	}
	if o.body != "" {
		if request.Bodies, err = measure.ReadBodies(o.body); err != nil {
			return err
		}
	}
	if err := measure.Complete(request); err != nil {
		return usageError{err}
	}
	if _, err := url.ParseRequestURI(request.Path); err != nil || request.Path[0] != '/' {
		return usagef("--path is %q; write it without a host, as in /predict", request.Path)
	}
	if !httpguts.ValidHeaderFieldName(request.Method) {
		return usagef("--method is %q; write one such as GET or POST", request.Method)
	}
	if request.Stream && len(request.Bodies) == 1 {
		warn(command, "with one prompt, a server that caches prefixes looks faster than it is; give --body a .jsonl file of real ones")
	}
	return nil
}

func (o *measureOptions) parsePrice(command *cobra.Command) error {
	var price *float64
	if command.Flags().Changed("price") {
		amount, err := strconv.ParseFloat(o.price, 64)
		if inRange := amount >= 0 && amount <= 1e7; err != nil || !inRange {
			return usagef("--price is %q; write a number from 0 to 10000000 without a currency, as in 2.50", o.price)
		}
		price = &amount
	}
	o.Price = func(string, string) (*float64, error) { return price, nil }
	if o.prices == "" {
		return nil
	}
	list, err := cost.ReadPrices(o.prices)
	o.Price = func(node, product string) (*float64, error) {
		price, err := list.Find(node, product)
		if price == nil && err == nil && node != "" {
			warn(command, o.prices+" has no price for "+product+" on "+node)
		}
		return price, err
	}
	return err
}
