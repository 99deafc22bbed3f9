package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/cli/table"
)

func newRecommendCommand(cluster *cluster) *cobra.Command {
	var source prometheusOptions
	var judging recommendOptions
	command := &cobra.Command{
		Use:   "recommend [[KIND/]NAME] --prometheus URL",
		Short: "Recommend each workload's GPU request, from what it used",
		Long: `Recommend each workload's GPU request, from what it used, as a patch to apply.

The size is the smallest that covers the peak memory and the usual compute (the 95th
percentile) of all its pods, with headroom. The history is Kerf's or dcgm-exporter's.
A pod that has a whole GPU or a partition gets no share, unless you allow it.
A server that fills whatever memory it is given, as vLLM does, needs kerf measure.

It changes nothing. -n lists one namespace.`,
		Example: `  kerf recommend --prometheus http://localhost:9090
  kerf recommend deployment/embed -n search --window 30d --headroom 30%
  kerf recommend --prometheus service/monitoring/prometheus-operated:9090 --allow-sharing -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(command)
	source.addFlags(command, "Kerf or dcgm-exporter", "read")
	judging.addFlags(command)
	everywhere := command.Flags().BoolP("all-namespaces", "A", false, "list all namespaces, as without -n")
	command.RunE = func(command *cobra.Command, args []string) error {
		options, err := judging.parse()
		if err != nil {
			return err
		}
		if *everywhere {
			cluster.overrides.Context.Namespace = ""
		}
		past, live, err := readWorkloads(command, cluster, &source)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			if past.Workloads = slices.DeleteFunc(past.Workloads, func(w history.Workload) bool { return !isNamed(w.Object, args[0]) }); len(past.Workloads) == 0 {
				return fmt.Errorf("no workload %.80q held a GPU in the window; leave the name out to list those that did", args[0])
			}
		}
		report := recommend.Build(past, live, options)
		if window := past.End.Sub(past.Start); window < options.MinHistory {
			report.Warnings = append(report.Warnings, fmt.Sprintf("The window of %s is shorter than --min-history, so nothing is recommended. Lengthen --window, or lower --min-history.", recommend.Span(window)))
		}
		warn(command, report.Warnings...)
		return write(command, format, report, func(w io.Writer, r *recommend.Report) error { return printRecommendations(w, r, kubectlFor(command)) })
	}
	return command
}

func isNamed(o history.Object, name string) bool {
	kind, rest, hasKind := strings.Cut(strings.ToLower(name), "/")
	kind, _, _ = strings.Cut(kind, ".")
	short := map[string]string{"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs", "CronJob": "cj", "Pod": "po"}
	return o.Name == name || hasKind && o.Name == rest && (strings.EqualFold(o.Kind, strings.TrimSuffix(kind, "s")) || kind != "" && kind == short[o.Kind])
}

// kubectlFor is the start of a command that reaches the cluster that this one did.
func kubectlFor(command *cobra.Command) string {
	kubectl := "kubectl"
	for _, name := range []string{clientcmd.RecommendedConfigPathFlag, clientcmd.FlagContext, clientcmd.FlagClusterName, clientcmd.FlagAPIServer} {
		if flag := command.Flag(name); flag != nil && flag.Changed {
			kubectl += " --" + name + " '" + strings.ReplaceAll(flag.Value.String(), "'", `'\''`) + "'"
		}
	}
	return kubectl
}

// recommendOptions are the flags of the commands that judge requests.
type recommendOptions struct {
	headroom     size.Headroom
	minHistory   string
	allowSharing bool
}

func (o *recommendOptions) addFlags(command *cobra.Command) {
	flags, defaults := command.Flags(), recommend.DefaultOptions()
	o.headroom = size.Headroom(100 * defaults.Headroom)
	flags.Var(&o.headroom, "headroom", "how much to add to peak memory and usual compute")
	flags.StringVar(&o.minHistory, "min-history", recommend.Span(defaults.MinHistory), "least `LENGTH` of time that a workload must have run")
	flags.BoolVar(&o.allowSharing, "allow-sharing", false, "let a pod that has a whole GPU or a partition get a share under MPS")
	completeFlag(command, "headroom", choices("10%", "20%", "50%"))
	completeFlag(command, "min-history", choices("1h", "24h", "7d"))
}

func (o *recommendOptions) parse() (options recommend.Options, err error) {
	if options.Headroom = float64(o.headroom) / 100; options.Headroom > 1 {
		return options, usagef("--headroom is %s; write at most 100%%", &o.headroom)
	}
	if options.MinHistory, err = table.ParseDuration(o.minHistory); o.minHistory != "0" && (err != nil || options.MinHistory < 0) {
		return options, usagef("--min-history is %q; write a length as in 30m, 24h or 7d", o.minHistory)
	}
	options.AllowSharing = o.allowSharing
	return options, nil
}

// readWorkloads reads the window's history, and what the cluster has now. It can do without a kubeconfig.
func readWorkloads(command *cobra.Command, cluster *cluster, source *prometheusOptions) (*history.History, *history.Live, error) {
	request, err := source.connect(cluster)
	if err != nil {
		return nil, nil, err
	}
	request.Namespace = cluster.namespaceFlag()
	if _, err := cluster.loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		request.Live = &history.Live{Warnings: []string{"No cluster is configured, so there are no patches, and time-sliced nodes may be missed. Set KUBECONFIG, or give --kubeconfig."}}
	} else {
		client, err := cluster.client()
		if err != nil {
			return nil, nil, err
		}
		if request.Live, err = history.ReadLive(command.Context(), client, request.Namespace); err != nil {
			return nil, nil, err
		}
	}
	// A bar that cannot be drawn is no reason to stop.
	bar := newProgressBar(command.ErrOrStderr(), "Reading what workloads used", 100)
	request.Progress = func(done float64) { _ = bar.Set(int(done * 99)) }
	past, err := history.Read(command.Context(), request)
	_ = bar.Finish()
	return past, request.Live, err
}
