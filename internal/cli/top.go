package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/top"
	"github.com/kerf-gpu/kerf/internal/plural"
)

func newTopCommand(cluster *cluster) *cobra.Command {
	var (
		everywhere bool
		order      string
	)
	command := &cobra.Command{
		Use:   "top",
		Short: "Show what each claim uses of what it holds",
		Long: `Show what each claim uses of what it holds, as the nodes measure it now.

ALLOCATED and BUSY are in GPUs. UTIL is of the partition, or else of the whole GPU.
A figure that cannot be measured is shown as ?, and is in no total.`,
		Example: `  kerf top -n research
  kerf top -A --sort-by idle
  kerf top -A -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(command)
	orders := strings.Join(top.Orders(), ", ")
	command.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "show the claims of all namespaces")
	command.Flags().StringVar(&order, "sort-by", top.ByName, "one of "+orders)
	completeFlag(command, "sort-by", choices(top.Orders()...))

	command.RunE = func(command *cobra.Command, _ []string) error {
		if order = strings.ToLower(order); !slices.Contains(top.Orders(), order) {
			return usagef("--sort-by is %q; choose one of %s", order, orders)
		}
		client, err := cluster.client()
		if err != nil {
			return err
		}
		scope := top.Scope{Driver: cluster.driver}
		if !everywhere {
			if scope.Namespace, err = cluster.namespace(); err != nil {
				return err
			}
		}
		table, err := top.Read(command.Context(), client, scope)
		if err != nil {
			return err
		}
		table.Sort(order)
		warn(command, silenceWarnings(table.SilentNodes)...)
		return write(command, format, table, func(w io.Writer, table *top.Table) error { return printTop(w, table, scope.Namespace) })
	}
	return command
}

func silenceWarnings(silent []top.SilentNode) (warnings []string) {
	byReason := map[string][]string{}
	for _, node := range silent {
		byReason[node.Reason] = append(byReason[node.Reason], node.Name)
	}
	for _, reason := range sets.List(sets.KeySet(byReason)) {
		warnings = append(warnings, fmt.Sprintf("no figures from %s: %s", plural.FirstFew(byReason[reason], 3), reason))
	}
	return warnings
}

func printTop(w io.Writer, table *top.Table, namespace string) error {
	if len(table.Claims) == 0 {
		text := "No claim holds a GPU."
		if namespace != "" {
			text = fmt.Sprintf("No claim in the namespace %s holds a GPU; -A shows all namespaces.", oneLine(namespace))
		}
		_, err := fmt.Fprintln(w, text)
		return err
	}
	gpus := func(n float64) string { return fmt.Sprintf("%.2f", n) }
	memory := func(used, granted *int64) string {
		gibibytes := func(bytes int64) string { return fmt.Sprintf("%.1f", float64(bytes)/(1<<30)) }
		return ifKnown(used, gibibytes) + "/" + ifKnown(granted, gibibytes)
	}
	remarks := map[top.State]string{top.NotPrepared: caution("not prepared"), top.NoAnswer: bad("no answer")}
	rows := [][]string{{"NAMESPACE", "CLAIM", "NODE", "DEVICE", "PODS", "ALLOCATED", "BUSY", "UTIL", "MEMORY(GiB)", "IDLE", ""}}
	for _, row := range table.Claims {
		pods := "-"
		if len(row.Pods) > 0 {
			pods = oneLine(plural.FirstFew(row.Pods, 1))
		}
		rows = append(rows, []string{
			row.Namespace, row.Name, row.Node, row.Device, pods, ifKnown(row.AllocatedGPUs, gpus), ifKnown(row.BusyGPUs, gpus),
			percentOf(row.UtilizationRatio), memory(row.MemoryUsedBytes, row.MemoryAllocatedBytes), ifKnown(row.IdleSeconds, idleTime), remarks[row.State],
		})
	}
	total, leftOut := table.Total, ""
	if total.UnmeasuredDevices > 0 {
		leftOut = faint(fmt.Sprintf("%d of %d unmeasured", total.UnmeasuredDevices, total.Devices))
	}
	rows = append(rows, []string{
		"", strong("TOTAL"), "", "", "", ifKnown(total.AllocatedGPUs, gpus), ifKnown(total.BusyGPUs, gpus), "",
		memory(total.MemoryUsedBytes, total.MemoryAllocatedBytes), "", leftOut,
	})
	if namespace != "" {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	return printTable(w, rows)
}

func idleTime(seconds float64) string {
	if seconds == 0 {
		return "-"
	}
	return duration.HumanDuration(time.Duration(seconds) * time.Second)
}

func ifKnown[T int64 | float64](figure *T, show func(T) string) string {
	if figure == nil {
		return "?"
	}
	return show(*figure)
}
