package plugin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimstatus"
	"github.com/kerf-gpu/kerf/internal/node/gpunode"
)

// claimReports covers prepared claims, and allocated ones whose pods may be
// waiting on a binding condition.
func (v view) claimReports() claimstatus.Reports {
	reports := claimstatus.Reports{}
	for _, g := range v.gpus {
		allocations := slices.Clone(g.allocations)
		for claim, hold := range v.holdsOn(g.GPU.UUID) {
			held := gpunode.Allocation{Claim: reference(claim), AllocatedAt: claim.AllocatedAt, Device: hold.Use().Device}
			if !slices.ContainsFunc(allocations, func(a gpunode.Allocation) bool { return a.Claim == held.Claim && a.Device == held.Device }) {
				allocations = append(allocations, held)
			}
		}
		for _, allocation := range allocations {
			if report, ok := g.claimReport(allocation); ok {
				reports[allocation.Claim] = append(reports[allocation.Claim], report)
			}
		}
	}
	// The order must not depend on whether the plan or the reservations named a device.
	for _, list := range reports {
		slices.SortFunc(list, func(a, b claimstatus.Report) int { return strings.Compare(a.Device, b.Device) })
	}
	return reports
}

// claimReport has nothing to say of a partition that is merely not there yet.
func (g gpuView) claimReport(allocation gpunode.Allocation) (claimstatus.Report, bool) {
	d := allocation.Device
	if d.Form != gpu.MIG {
		return claimstatus.Report{}, false
	}
	report := claimstatus.Report{Device: g.GPU.DeviceName(d), AllocatedAt: allocation.AllocatedAt}
	if _, _, exists := g.Layout.Find(d); exists {
		report.Partition = g.partitionStatus(d)
		return report, true
	}
	// Each of these causes also taints the device, so it is not picked again.
	for _, trouble := range g.troubles {
		if trouble.Blocks(d) {
			report.Failure = trouble.message
		}
	}
	if !g.GPU.CanCarve(g.Layout.MIGEnabled) || !g.GPU.Fits(d.Partition, gpu.PartitionsOf(g.Own.Foreign(g.Layout))) {
		report.Failure = fmt.Sprintf("somebody else has changed the GPU, and %s no longer fits", d.Partition)
	}
	return report, report.Failure != "" && !allocation.Released
}
