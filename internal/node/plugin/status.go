package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/version"
)

var awaitingPlan = notice{"AwaitingPlan", "The cluster has GPUPolicies, so new GPUs are offered only once kerf-controller has planned them; check that it runs"}

// notices lists what an operator should know about the node as it stands.
func (v view) notices() []notice {
	notices := append(v.faults(), v.harmlessTroubles()...)
	if v.server != nil && !v.server.Overlap() {
		notices = append(notices, notice{"LimitedForms", "Publishing only forms that cannot overlap (whole GPUs, or fixed partitions where MIG is on): " + v.server.Shortcoming})
	}
	if v.outages.mpsExpected {
		notices = append(notices, v.outages.mpsNotice())
	}
	if err := v.Domain.Problem(); err != nil {
		notices = append(notices, notice{"CliquesDiffer", err.Error()})
	}
	if v.waiting {
		notices = append(notices, awaitingPlan)
	}
	for _, g := range v.gpus {
		if problem := g.GPU.MPS.Problem; problem != "" && problem != v.outages.mps {
			notices = append(notices, notice{"MPSUnavailable", "Offering no MPS shares: " + problem})
		}
		if g.effective.Shortfall != "" {
			notices = append(notices, notice{"PolicyNotMet", g.GPU.Name() + ": " + g.effective.Shortfall})
		}
		if g.effective.BindingConditions && v.server != nil && !v.server.BindingConditions {
			notices = append(notices, notice{"PolicyNotMet", "A policy asks for binding conditions, which need Kubernetes 1.36.3 and the gate DRADeviceBindingConditions; pods are bound without them"})
		}
	}
	return notices
}

// faults are the notices that make a node unhealthy.
func (v view) faults() []notice {
	var faults []notice
	for _, obstacle := range v.obstacles {
		faults = append(faults, notice{string(obstacle.Kind), obstacle.Message})
	}
	if errors.Is(v.Problem, errUpgrading) {
		faults = append(faults, notice{"DriverUpgrade", v.Problem.Error()})
	} else if v.Problem != nil {
		faults = append(faults, notice{"NoGPUs", v.Problem.Error()})
	}
	for _, err := range v.Unreadable {
		faults = append(faults, notice{"GPUUnreadable", err.Error()})
	}
	var nodeWide []notice
	for _, trouble := range v.outages.troubles() {
		nodeWide = append(nodeWide, trouble.notice)
	}
	faults = append(faults, nodeWide...)
	for _, g := range v.gpus {
		for _, trouble := range g.troubles {
			if !trouble.harmless && !slices.Contains(nodeWide, trouble.notice) {
				faults = append(faults, notice{trouble.reason, g.GPU.Name() + ": " + trouble.message})
			}
		}
	}
	return faults
}

// startBlockers are what may keep a bound pod from starting.
func (v view) startBlockers() []notice {
	startBlockers := append(v.faults(), v.harmlessTroubles()...)
	if v.outages.mps != "" {
		return append(startBlockers, v.outages.mpsNotice())
	}
	return startBlockers
}

func (v view) harmlessTroubles() (notices []notice) {
	for _, g := range v.gpus {
		for _, trouble := range g.troubles {
			if trouble.harmless {
				notices = append(notices, notice{trouble.reason, g.GPU.Name() + ": " + trouble.message})
			}
		}
	}
	return notices
}

// status takes the view's offerings, and the reason why the node is not ready, if any.
func (v view) status(offerings []supply.Offering, notReady error) v1alpha1.GPUNodeStatus {
	status := v1alpha1.GPUNodeStatus{Summary: v1alpha1.Summary{GPUs: int32(len(v.gpus)), Claims: int32(len(v.claims)), Products: v.products()}}
	for i, g := range v.gpus {
		status.GPUs = append(status.GPUs, v.gpuStatus(g, &offerings[i]))
		status.Summary.Partitions += int32(len(g.Layout.Instances))
		if (notReady == nil || v.waiting) && len(g.troubles) == 0 && isFree(&offerings[i]) {
			status.Summary.FreeGPUs++
		}
	}
	status.Unservable, status.Failures = v.unservable(offerings), v.gpuFailures()
	status.Plugin = v1alpha1.PluginStatus{Version: version.Version, DriverRoot: v.DriverRoot, CDIEnabled: v.runtime.EnableCDI, CDISpecDirs: v.runtime.SpecDirs}
	for _, n := range v.notices() {
		if listed := (v1alpha1.Notice{Reason: n.reason, Message: n.message}); !slices.Contains(status.Notices, listed) {
			status.Notices = append(status.Notices, listed)
		}
	}
	var unready, unplanned []notice
	if notReady != nil {
		unready = []notice{{"NotReady", notReady.Error()}}
	}
	if v.waiting {
		unplanned = []notice{awaitingPlan}
	}
	status.Conditions = []metav1.Condition{
		condition(v1alpha1.NodeHealthy, v.faults()),
		condition(v1alpha1.NodePlanned, unplanned),
		condition(v1alpha1.NodeReady, unready),
	}
	return status
}

// isFree says that nobody has any of a GPU, and that it is on offer.
func isFree(offering *supply.Offering) bool {
	return len(offering.InUse) == 0 && len(offering.Foreign) == 0 && !offering.Policy.Withheld
}

// condition is true unless something speaks against it.
func condition(kind string, against []notice) metav1.Condition {
	if len(against) == 0 {
		return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind}
	}
	message := against[0].message
	if more := len(against) - 1; more > 0 {
		message += fmt.Sprintf(" (and %d more)", more)
	}
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: against[0].reason, Message: message}
}

func (v view) gpuStatus(g gpuView, offering *supply.Offering) v1alpha1.GPUStatus {
	whole := offering.Whole()
	status := v1alpha1.GPUStatus{
		Name:       whole.Name,
		UUID:       g.GPU.UUID,
		Attributes: whole.Attributes,
		Memory:     whole.Capacity[gpu.MemoryCapacity].Value,
		MIGEnabled: g.Layout.MIGEnabled,
		Drained:    g.drained,
	}
	if g.GPU.CanCarve(g.Layout.MIGEnabled) {
		for _, profile := range slices.SortedFunc(slices.Values(g.GPU.Profiles), gpu.CompareProfiles) {
			status.Profiles = append(status.Profiles, profile.Name)
		}
	}
	for _, instance := range g.Layout.Instances {
		status.Partitions = append(status.Partitions, g.partitionStatus(gpu.Device{Form: gpu.MIG, Partition: instance.Partition}))
	}
	for claim, hold := range v.holdsOn(g.GPU.UUID) {
		status.Holders = append(status.Holders, v1alpha1.Holder{ClaimReference: reference(claim), Device: hold.Device, AdminAccess: hold.Admin})
	}
	for _, trouble := range g.troubles {
		status.Problems = append(status.Problems, trouble.message)
	}
	if g.effective.Shortfall != "" {
		status.Problems = append(status.Problems, g.effective.Shortfall)
	}
	return status
}

func (g gpuView) partitionStatus(d gpu.Device) v1alpha1.PartitionStatus {
	_, compute, _ := g.Layout.Find(d)
	return v1alpha1.PartitionStatus{
		Profile:        d.Partition.Profile,
		PlacementStart: int32(d.Partition.Start),
		PlacementSize:  int32(d.Partition.Size),
		UUID:           compute.UUID,
		Foreign:        !g.Own.Owns(d.Partition),
	}
}

func (v view) products() string {
	var names []string
	counts := map[string]int{}
	for _, g := range v.gpus {
		if counts[g.GPU.ProductName]++; counts[g.GPU.ProductName] == 1 {
			names = append(names, g.GPU.ProductName)
		}
	}
	for i, name := range names {
		names[i] = fmt.Sprintf("%dx %s", counts[name], name)
	}
	return strings.Join(names, ", ")
}

func reference(claim record.Claim) v1alpha1.ClaimReference {
	return v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: types.UID(claim.UID)}
}
