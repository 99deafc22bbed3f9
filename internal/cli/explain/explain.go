package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	MaxSubjects = 500
	MaxPods     = 10_000
)

// timeLimit holds for the verdicts, for placing all together, and for the advice, each.
const timeLimit = 10 * time.Second

// Claim explains one of the world's claims.
func (w *World) Claim(ctx context.Context, namespace, name string) (*Report, error) {
	object, hint := find(w.Claims, namespace, name)
	if object == nil {
		return nil, fmt.Errorf("there is no ResourceClaim %s in the namespace %s%s", name, namespace, hint)
	}
	d := claimDemand(object)
	report, err := w.explain(ctx, nil, d)
	if d.Verdict == Fits {
		d.Notes = append(d.Notes, "A claim is allocated when a pod that uses it is scheduled. If such a pod is pending, explain that.")
	}
	return report, err
}

func claimDemand(object *resourceapi.ResourceClaim) *demand {
	d := &demand{Subject: newSubject("ResourceClaim", object.Namespace, object.Name), replicas: 1}
	d.addClaim(object.Name, object)
	return d
}

// Files explains the workloads of some files, and the claims and templates that
// none of those uses. It adds the files' classes to the world.
func (w *World) Files(ctx context.Context, files *manifest.Objects) (*Report, error) {
	for _, class := range files.Classes {
		w.Classes[class.Name] = class
	}
	w.extended = w.Classes.Extended()
	c := &catalog{World: w, templates: slices.Clone(files.Templates)}
	for _, object := range files.Claims {
		if applied, _ := find(w.Claims, object.Namespace, object.Name); applied != nil && equality.Semantic.DeepEqual(sharing.AsWritten(w.Driver, applied.Spec.Devices), sharing.AsWritten(w.Driver, object.Spec.Devices)) {
			object = applied
		} else {
			object.Status = resourceapi.ResourceClaimStatus{}
		}
		c.claims = append(c.claims, object)
	}
	own := c.claims
	c.claims = slices.Concat(own, w.Claims)

	var demands []*demand
	type use struct{ namespace, claim, template string }
	used := map[use]bool{}
	trial := &dryRun{World: w, files: files}
	for _, workload := range files.Workloads {
		d, err := trial.demandOf(ctx, c, workload)
		if err != nil {
			return nil, err
		}
		if d.asksForDevices() {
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
			demands = append(demands, &demand{Subject: newSubject("ResourceClaimTemplate", t.Namespace, t.Name), claims: claims{{DeviceClaim: t.Spec.Spec.Devices, name: t.Name}}})
		}
	}
	if len(demands) == 0 {
		return nil, errors.New("nothing in the files asks for a device; give ResourceClaims, their templates, or workloads that use them")
	}
	for _, d := range demands {
		if err := trial.tryClaims(ctx, d); err != nil {
			return nil, err
		}
	}
	return w.explain(ctx, files.Quotas, demands...)
}

func (d *demand) asksForDevices() bool { return len(d.claims)+len(d.held) > 0 || d.broken != "" }

// CheckLimits refuses files that ask too much, before any cluster is read.
func CheckLimits(files *manifest.Objects) error {
	pods := 0
	for _, workload := range files.Workloads {
		pods += workload.Replicas
	}
	if n := len(files.Workloads) + len(files.Claims) + len(files.Templates); n > MaxSubjects || pods > MaxPods {
		return fmt.Errorf("the files have %d workloads, claims and templates, and make %d pods; the limits are %d and %d", n, pods, MaxSubjects, MaxPods)
	}
	return nil
}

// explain judges demands, under the cluster's quotas and some that are yet to be applied.
func (w *World) explain(ctx context.Context, quotas []*corev1.ResourceQuota, demands ...*demand) (*Report, error) {
	limited := func(work func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, timeLimit)
		defer cancel()
		work(ctx)
	}
	for _, d := range demands {
		if err := w.addResourceRules(ctx, d); err != nil {
			return nil, err
		}
	}
	limited(func(ctx context.Context) {
		for _, d := range demands {
			w.decide(ctx, d)
		}
	})
	if err := w.chargeQuotas(ctx, quotas, demands); err != nil {
		return nil, err
	}
	limited(func(ctx context.Context) {
		for _, d := range demands {
			if d.broken == "" && d.Verdict != Allocated {
				w.advise(ctx, d)
			}
		}
	})
	for _, d := range demands {
		d.applyRefusals()
		d.doubtScheduler()
		w.listUnchecked(d)
		if err := w.checkHeld(d); err != nil {
			return nil, err
		}
	}
	report := reportOf(demands...)
	if report.Verdict == Fits {
		limited(func(ctx context.Context) {
			if report.Together = w.together(ctx, demands); report.Together != nil {
				report.Verdict = worse(report.Verdict, report.Together.Verdict)
			}
		})
	}
	return report, ctx.Err()
}

// applyRefusals overrules the verdict on room, since what is refused never gets that far.
func (d *demand) applyRefusals() {
	refused := d.refused
	if len(refused) > 0 && d.Verdict != DoesNotFit {
		d.Verdict, d.Reason, d.Node, d.Fixes, refused = DoesNotFit, refused[0], "", []Fix{}, refused[1:]
	}
	for _, reason := range refused {
		d.Problems = append(d.Problems, strings.ToUpper(reason[:1])+reason[1:]+".")
	}
}

// decide gives a subject its verdict, as one pod or claim on the world as it is.
func (w *World) decide(ctx context.Context, d *demand) {
	for _, c := range d.claims {
		if fault := malformed(c.DeviceClaim); fault != "" && !c.extended {
			d.broken = fmt.Sprintf("the API server would refuse %s: %s", c.name, fault)
		}
	}
	if d.broken == "" && w.tooCostly(ctx, d.claims) {
		d.broken = "for kerf-scheduler it is " + fleet.CostlySelectors
	}
	if d.broken != "" {
		d.Verdict, d.Reason = DoesNotFit, d.broken
		return
	}
	w.confine(ctx, d)
	if d.nodes = admitted(d.rules, w.nodes); d.Kind == "DaemonSet" {
		d.replicas = len(d.nodes)
	}
	if own := w.refusals(d.claims); len(own) > 0 {
		// The API server would only repeat them.
		d.refused = own
	}
	if len(d.claims)+len(d.held) == 0 {
		// Whether nodes with GPUs are open to it says nothing about such a pod.
		d.Verdict = Fits
		return
	}
	if len(d.claims) == 0 && (d.Kind == "ResourceClaim" || d.Node != "") {
		if d.Verdict = Allocated; len(d.nodes) == 1 {
			d.Node = d.nodes[0].Name
		}
		return
	}
	now := w.now()
	o := w.judge(ctx, d.claims, d.nodes, now)
	d.Verdict, d.Reason, d.Nodes = o.verdict, o.reason, w.nodeSteps(d.rules)
	switch {
	case o.node != nil:
		d.Node = o.node.Name
	case d.Reason != "":
	case len(d.nodes) == 0 && len(w.nodes) > 0 || len(d.Nodes) > 0 && d.Nodes[len(d.Nodes)-1].Left == 0:
		d.Reason = w.closure(d)
	case len(w.Nodes()) == 0:
		d.Reason = fmt.Sprintf("no node publishes devices of %s; kerf doctor may say why", w.Driver)
	default:
		d.Reason = cmp.Or(w.companionShortage(ctx, d.claims, d.nodes, now), w.shortage(d.claims, d.nodes, now))
	}
}
