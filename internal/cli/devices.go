package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
)

// mostDevicesListed is about a screen.
const mostDevicesListed = 40

func newDevicesCommand(cluster *cluster) *cobra.Command {
	query, all := explain.Query{MostListed: mostDevicesListed}, false
	command := &cobra.Command{
		Use:   "devices [--selector CEL]",
		Short: "Show which devices match a selector, and which are free",
		Long: fmt.Sprintf(`Show which devices match a selector, and which are free.

Each GPU is published in every form that it can take, so its devices overlap: taking
one free device blocks others. More than %d are summed up by product and profile.
The exit code is 3 if none matches, or if a selector would abort a claim.`, mostDevicesListed),
		Example: `  kerf devices
  kerf devices --class mig.nvidia.com --node node-1 --free
  kerf devices --class gpu.nvidia.com --selector 'device.attributes["gpu.nvidia.com"].architecture == "Hopper"'
  kerf-plugin discover | kerf devices --slices - --all`,
		Args: cobra.NoArgs,
	}
	format, source, flags := addOutputFlag(command), addSlicesFlag(command, cluster), command.Flags()
	flags.StringArrayVar(&query.Selectors, "selector", nil, "`CEL` expression, as in a claim; may be repeated")
	flags.StringVar(&query.Class, "class", "", "only devices of the DeviceClass `NAME`")
	flags.StringVar(&query.Node, "node", "", "only devices of the node `NAME`")
	flags.BoolVar(&query.OnlyFree, "free", false, "only devices that a claim could get now")
	flags.BoolVar(&all, "all", false, "list every device, however many; JSON and YAML always do")
	completeFlag(command, "selector", cobra.NoFileCompletions)
	completeFlag(command, "class", cluster.complete(func(ctx context.Context, client kubernetes.Interface) ([]string, error) {
		return listNames(ctx, client.ResourceV1().DeviceClasses().List)
	}))
	completeFlag(command, "node", cluster.complete(listNodeNames))

	command.RunE = func(command *cobra.Command, _ []string) error {
		if all || *format != outputText {
			query.MostListed = math.MaxInt
		}
		state, err := source.read(command)
		if err != nil {
			return err
		}
		listing, err := state.Devices(query)
		if err != nil {
			return err
		}
		if err = write(command, format, listing, printListing); err == nil && listing.Failed() {
			return errNo
		}
		return err
	}
	return command
}

func printListing(w io.Writer, l *explain.Listing) error {
	summary := fmt.Sprintf("\nMatching: %d. Free: %d.\n", l.Matching, l.Free)
	var rows [][]string
	switch {
	case l.Matching == 0:
		summary = "No device matches.\n\n" + stepsText(l.Steps)
	case len(l.Devices) > 0:
		rows = [][]string{{"NODE", "DEVICE", "PRODUCT", "FORM", "MEMORY", "STATE"}}
		for _, d := range l.Devices {
			rows = append(rows, append(append([]string{oneLine(d.Node), oneLine(d.Name)}, modelCells(d.Model)...), deviceState(d)))
		}
	default:
		rows = [][]string{{"PRODUCT", "FORM", "MEMORY", "FREE", "HELD", "BLOCKED", "TAINTED"}}
		for _, g := range l.Groups {
			rows = append(rows, append(modelCells(g.Model), fmt.Sprint(g.Free), fmt.Sprint(g.Held), fmt.Sprint(g.Blocked), fmt.Sprint(g.Tainted)))
		}
		summary = strings.TrimSuffix(summary, "\n") + " --all lists them.\n"
	}
	if l.Matching > 0 && l.Failed() {
		summary += "\nA selector fails on other devices. In a claim whose class has those, that would abort the allocation.\n\n" + stepsText(l.Steps)
	}
	if len(l.Mistakes) > 0 {
		summary += "\n" + indented("", l.Mistakes)
	}
	if s := l.Suggestion; s != nil {
		summary += fmt.Sprintf("\nThis matches %d:\n", s.Matching)
		if s.Class != "" {
			summary += "  --class " + oneLine(s.Class) + "\n"
		}
		for _, selector := range s.Selectors {
			summary += "  --selector '" + strings.ReplaceAll(oneLine(selector), "'", `'\''`) + "'\n"
		}
	}
	if err := printTable(w, rows); err != nil {
		return err
	}
	_, err := io.WriteString(w, summary)
	return err
}

func modelCells(m explain.Model) []string {
	memory := "-"
	if m.MemoryBytes > 0 {
		memory = fmt.Sprint(math.Floor(float64(m.MemoryBytes)/(1<<30)*100)/100, "Gi")
	}
	return []string{oneLine(m.Product), oneLine(cmp.Or(m.Profile, m.Type)), memory}
}

func deviceState(d explain.Device) string {
	text := map[explain.State]func(...any) string{explain.Free: good, explain.Held: caution, explain.Blocked: faint, explain.Tainted: bad}[d.State](d.State)
	if len(d.Holders) > 0 {
		if d.State == explain.Free {
			text += ", shared"
		}
		first := d.Holders[0]
		text += " by " + oneLine(fmt.Sprintf("%s/%s (%s)", first.Namespace, first.Claim, podsOf(first)))
	}
	if len(d.Holders) > 1 {
		text += fmt.Sprintf(" and %d more", len(d.Holders)-1)
	}
	if len(d.Left) > 0 {
		text += "; left " + oneLine(d.Left.String())
	}
	if len(d.Taints) > 0 {
		text += "; taint " + oneLine(strings.Join(d.Taints, ", "))
	}
	return text
}
