package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/cli/manifest"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
)

// The limits on what files may ask.
const (
	MaxObjects = 500
	MaxPods    = 10_000
)

// timeLimit holds for the verdicts, the advice, the gangs, and for placing all together, each.
const timeLimit = 10 * time.Second

// Claim explains one of the cluster's claims.
func (cl *Cluster) Claim(ctx context.Context, namespace, name string) (*Report, error) {
	object, hint := find(cl.Claims, namespace, name)
	if object == nil {
		return nil, fmt.Errorf("there is no ResourceClaim %s in the namespace %s%s", name, namespace, hint)
	}
	d := claimDemand(object)
	report, err := cl.explain(ctx, nil, d)
	if d.Verdict == Fits {
		d.Notes = append(d.Notes, "A claim is allocated when a pod that uses it is scheduled. If such a pod is pending, explain that.")
	}
	return report, err
}

// Files explains the workloads of some files, and the claims and templates that
// none of those uses. It adds the files' classes to the cluster.
func (cl *Cluster) Files(ctx context.Context, files *manifest.Objects) (*Report, error) {
	for _, class := range files.Classes {
		cl.Classes[class.Name] = class
	}
	cl.extended, cl.writtenNamespaces = cl.Classes.Extended(), files.Namespaces
	maps.Copy(cl.gangs.written, files.PodGroups)
	c := &claimFinder{Cluster: cl, templates: slices.Clone(files.Templates)}
	for _, object := range files.Claims {
		if applied, _ := find(cl.Claims, object.Namespace, object.Name); applied != nil && equality.Semantic.DeepEqual(sharing.AsWritten(cl.Driver, applied.Spec.Devices), sharing.AsWritten(cl.Driver, object.Spec.Devices)) {
			object = applied
		} else {
			object.Status = resourceapi.ResourceClaimStatus{}
		}
		c.claims = append(c.claims, object)
	}
	own := c.claims
	c.claims = slices.Concat(own, cl.Claims)

	var demands, workloads []*Demand
	type use struct{ namespace, claim, template string }
	used := map[use]bool{}
	trial := cl.newDryRun(files)
	for _, workload := range files.Workloads {
		d, err := trial.demandOf(ctx, c, workload)
		if err != nil {
			return nil, err
		}
		if workloads = append(workloads, d); d.asksForDevices() {
			demands = append(demands, d)
		}
		for _, entry := range workload.Spec.ResourceClaims {
			used[use{workload.Namespace, ptr.Deref(entry.ResourceClaimName, ""), ptr.Deref(entry.ResourceClaimTemplateName, "")}] = true
		}
	}
	for _, object := range own {
		if !used[use{namespace: object.Namespace, claim: object.Name}] {
			demands = append(demands, claimDemand(object))
		}
	}
	for _, t := range files.Templates {
		if !used[use{namespace: t.Namespace, template: t.Name}] {
			demands = append(demands, &Demand{Result: newResult("ResourceClaimTemplate", t.Namespace, t.Name), Pending: Claims{{DeviceClaim: t.Spec.Spec.Devices, Name: t.Name}}})
		}
	}
	if len(demands) == 0 {
		return nil, errors.New("nothing in the files asks for a device; give ResourceClaims, their templates, or workloads that use them")
	}
	for _, d := range demands {
		if err := trial.tryClaims(ctx, d); err != nil {
			return nil, err
		}
		if len(files.GPUQuotas) > 0 {
			d.addUnchecked("the files' GPUQuotas, which count only once they are applied")
		}
	}
	if err := c.joinWrittenGangs(ctx, workloads); err != nil {
		return nil, err
	}
	return cl.explain(ctx, files.Quotas, demands...)
}

func (d *Demand) asksForDevices() bool {
	return len(d.Pending)+len(d.heldClaims) > 0 || d.Invalid != ""
}

// CheckLimits refuses files that ask too much, before any cluster is read.
func CheckLimits(files *manifest.Objects) error {
	pods := 0
	for _, workload := range files.Workloads {
		pods += workload.Replicas
	}
	if n := len(files.Workloads) + len(files.Claims) + len(files.Templates); n > MaxObjects || pods > MaxPods {
		return fmt.Errorf("the files have %d workloads, claims and templates, and make %d pods; the limits are %d and %d", n, pods, MaxObjects, MaxPods)
	}
	return nil
}

// explain judges demands, under the cluster's quotas and some that are yet to be applied.
func (cl *Cluster) explain(ctx context.Context, quotas []*corev1.ResourceQuota, demands ...*Demand) (*Report, error) {
	limited := func(work func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, timeLimit)
		defer cancel()
		work(ctx)
	}
	for _, d := range demands {
		if err := cl.addResourceRules(ctx, d); err != nil {
			return nil, err
		}
		if err := cl.findGPUQuotas(ctx, d); err != nil {
			return nil, err
		}
	}
	limited(func(ctx context.Context) {
		for _, d := range demands {
			cl.decide(ctx, d)
		}
	})
	if err := cl.chargeQuotas(ctx, quotas, demands); err != nil {
		return nil, err
	}
	for _, d := range demands {
		if d.Invalid == "" && d.Verdict != Allocated {
			cl.addRequests(d)
			d.noteDrains()
		}
	}
	limited(func(ctx context.Context) {
		for _, d := range demands {
			if cl.Advisor != nil {
				cl.Advisor.Advise(ctx, d)
			}
		}
	})
	limited(func(ctx context.Context) { cl.judgeGangs(ctx, demands) })
	for _, d := range demands {
		d.applyRefusals()
		d.hintAtGang()
		cl.listUnchecked(d)
		if err := cl.checkHeld(d); err != nil {
			return nil, err
		}
	}
	report := reportOf(demands...)
	if report.Verdict == Fits {
		limited(func(ctx context.Context) {
			if report.Together = cl.placeTogether(ctx, demands); report.Together != nil {
				report.Verdict = worse(report.Verdict, report.Together.Verdict)
			}
		})
	}
	return report, ctx.Err()
}

// applyRefusals makes a demand that admission or a quota refuses not fit, whatever room there is.
func (d *Demand) applyRefusals() {
	refused := d.refused
	if len(refused) > 0 && d.Verdict != DoesNotFit {
		d.Verdict, d.Reason, d.Node, d.Fixes, refused = DoesNotFit, refused[0], "", []Fix{}, refused[1:]
	}
	for _, reason := range refused {
		d.Problems = append(d.Problems, strings.ToUpper(reason[:1])+reason[1:]+".")
	}
}

// decide gives an object its verdict, as one pod or claim on the cluster as it is.
func (cl *Cluster) decide(ctx context.Context, d *Demand) {
	for _, c := range d.Pending {
		if fault := whyClaimInvalid(c.DeviceClaim); fault != "" && !c.Extended {
			d.Invalid = fmt.Sprintf("the API server would refuse %s: %s", c.Name, fault)
		}
	}
	if d.Invalid == "" && cl.tooCostly(ctx, d.Pending) {
		d.Invalid = "for kerf-scheduler it is " + fleet.CostlySelectors
	}
	if d.Invalid != "" {
		d.Verdict, d.Reason = DoesNotFit, d.Invalid
		return
	}
	cl.addSharingSelectors(ctx, d)
	if d.Eligible = admitted(d.NodeRules, cl.AllNodes); d.Kind == "DaemonSet" {
		d.replicas = len(d.Eligible)
	}
	if own := cl.Refusals(d.Pending); len(own) > 0 {
		// The API server would only repeat them.
		d.refused = own
	}
	if len(d.Pending)+len(d.heldClaims) == 0 {
		// Whether nodes with GPUs are open to it says nothing about such a pod.
		d.Verdict = Fits
		return
	}
	if len(d.Pending) == 0 && (d.Kind == "ResourceClaim" || d.Node != "") {
		if d.Verdict = Allocated; len(d.Eligible) == 1 {
			d.Node = d.Eligible[0].Name
		}
		return
	}
	now := cl.CurrentUsage()
	fit := cl.CheckFit(ctx, d.Pending, d.Eligible, now)
	d.Verdict, d.Reason, d.Nodes = fit.Verdict, fit.reason, cl.nodeSteps(d.NodeRules)
	switch {
	case fit.Node != nil:
		d.Node = fit.Node.Name
	case d.unmet != "":
		d.Verdict, d.Reason = DoesNotFit, d.unmet
	case d.Reason != "":
	case len(d.Eligible) == 0 && len(cl.AllNodes) > 0 || len(d.Nodes) > 0 && d.Nodes[len(d.Nodes)-1].Left == 0:
		d.Reason = cl.whyNoNode(d)
	case len(cl.Nodes()) == 0:
		d.Reason = fmt.Sprintf("no node publishes devices of %s; kerf doctor may say why", cl.Driver)
	default:
		d.Reason = cmp.Or(cl.whyNoOtherDevice(ctx, d.Pending, d.Eligible, now), cl.whyNoRoom(d.Pending, d.Eligible, now))
	}
}
