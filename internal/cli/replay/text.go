package replay

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// Print writes a report as text.
func Print(out io.Writer, r *Report) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	percent := func(label string, value *float64) {
		if value != nil {
			fmt.Fprintf(w, "%s\t%.2f%%\n", label, *value)
		}
	}
	fmt.Fprintf(w, "Policy\t%s\nMode\t%s, at %.0f%% load\nSeeds\t%d\n", r.Policy, r.Mode, 100*r.Load, r.Seeds)
	percent("GPU capacity allocated", &r.AllocatedPercent)
	percent("GPU demand placed", r.AcceptedPercent)
	percent("  multi-GPU", r.MultiGPUPlacedPercent)
	for _, profile := range r.Profiles {
		percent("  "+profile.Name, &profile.AcceptedPercent)
	}
	fmt.Fprintf(w, "Pods placed\t%.0f of %.0f\n", r.PlacedPods, r.RequestedPods)
	fmt.Fprintf(w, "GPUs used\t%.1f of %d\n", r.GPUsUsed, r.GPUs)
	fmt.Fprintf(w, "Nodes used\t%.1f of %d (no fewer than %.1f would do)\n", r.NodesUsed, r.Nodes, r.FewestNodes)
	if r.NodeHours != nil {
		fmt.Fprintf(w, "Node-hours\t%.1f in %d hours (no fewer than %.1f would do)\n", *r.NodeHours, MeasuredHours, r.FewestNodes*MeasuredHours)
		fmt.Fprintf(w, "Wait to start\t%.0f s a pod\n", *r.WaitSeconds)
	}
	if r.Evictions != nil {
		fmt.Fprintf(w, "Evictions\t%.0f (%.1f per 100 arrivals)\n", *r.Evictions, 100**r.Evictions/max(1, r.RequestedPods))
	}
	return w.Flush()
}
