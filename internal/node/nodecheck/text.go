package nodecheck

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/kerf-gpu/kerf/internal/plural"
)

// WriteText prints one line for each result, and the verdict.
func (r *Report) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, result := range r.Results {
		fmt.Fprintf(table, "%s\t%s\t%s%s\n", result.Status, result.Check, gpuPrefix(result.GPUs), result.Message)
	}
	switch {
	case !r.CanServe:
		fmt.Fprintf(table, "\nKerf cannot serve this node: %s failed.\n", plural.Count(r.count(Failed), "check"))
	case r.count(Warned) > 0:
		fmt.Fprintf(table, "\nKerf can serve this node, with %s.\n", plural.Count(r.count(Warned), "warning"))
	default:
		fmt.Fprint(table, "\nKerf can serve this node.\n")
	}
	return table.Flush()
}

func gpuPrefix(gpus []int) string {
	indexes := make([]string, len(gpus))
	for i, index := range gpus {
		indexes[i] = strconv.Itoa(index)
	}
	if len(indexes) == 0 {
		return ""
	}
	return "GPU " + strings.Join(indexes, ",") + ": "
}
