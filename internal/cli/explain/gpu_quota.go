package explain

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// gpuQuotas are a cluster's, with the accounts that the controller has written.
type gpuQuotas struct {
	all       quota.Set
	forbidden bool
	// selecting is by namespace.
	selecting map[string]quota.Set
}

func newGPUQuotas(all []v1alpha1.GPUQuota) *gpuQuotas {
	return &gpuQuotas{all: quota.Compile(all), selecting: map[string]quota.Set{}}
}

// findGPUQuotas makes CheckFit heed those of a demand's namespace.
func (cl *Cluster) findGPUQuotas(ctx context.Context, d *Demand) error {
	if d.Invalid != "" || len(d.Pending) == 0 {
		return nil
	}
	if cl.gpuQuotas == nil {
		all, err := snapshot.GPUQuotas(ctx, cl.client)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		cl.gpuQuotas = newGPUQuotas(all)
		cl.gpuQuotas.forbidden = err != nil
	}
	if len(cl.gpuQuotas.all) == 0 && !cl.gpuQuotas.forbidden {
		return nil
	}
	switch labels, known := cl.namespaceLabels(ctx, d.Namespace); {
	case cl.gpuQuotas.forbidden && (!known || labels.Has(v1alpha1.QuotaLabel)):
		d.addUnchecked("the GPUQuotas, which could not be read")
	case !known:
		d.addUnchecked("the GPUQuotas, as the labels of its namespace could not be read")
	default:
		cl.gpuQuotas.selecting[d.Namespace] = cl.gpuQuotas.all.Selecting(labels)
	}
	return nil
}

func (cl *Cluster) gpuQuotasOf(cs Claims) quota.Set {
	if len(cs) == 0 {
		return nil
	}
	return cl.gpuQuotasIn(cs[0].namespace)
}

func (cl *Cluster) gpuQuotasIn(namespace string) quota.Set {
	if cl.gpuQuotas == nil {
		return nil
	}
	return cl.gpuQuotas.selecting[namespace]
}

// CheckFit says whether claims fit together on one of some nodes, and within their namespace's
// GPUQuotas. If only room is lacking, it gives no reason.
func (cl *Cluster) CheckFit(ctx context.Context, cs Claims, nodes []*Node, usage *Usage) Fit {
	quotas := cl.gpuQuotasOf(cs)
	if len(quotas) == 0 {
		return cl.checkRoom(ctx, cs, nodes, usage)
	}
	// The charge depends on the devices, which only a usage with a history chooses.
	choosing := *usage
	if choosing.history == nil {
		choosing.history = &placement.History{}
	}
	check := usage.quotaCheck(quotas, cs)
	fit := cl.checkRoom(ctx, cs, nodes, &choosing)
	if fit.Verdict != Fits {
		return fit
	}
	refusal := check(fit.charges()...)
	if refusal == nil {
		return fit
	}
	// Like kerf-scheduler, look for a smaller piece or another model that the quotas allow.
	choosing.allows = func(charge fleet.Charge) bool { return check(charge) == nil }
	if fit = cl.checkRoom(ctx, cs, nodes, &choosing); fit.Verdict == Fits && check(fit.charges()...) == nil {
		return fit
	}
	return Fit{Verdict: DoesNotFit, reason: refusal.Error()}
}

func (f Fit) charges() []fleet.Charge {
	return f.Node.machine.Charges(slices.Concat(f.picks, f.Node.machine.Picks(f.results)))
}

// quotaCheck returns the test that the controller's webhook would put to an allocation of some claims.
func (usage *Usage) quotaCheck(quotas quota.Set, cs Claims) func(...fleet.Charge) error {
	own := func(admitted v1alpha1.AdmittedClaim) bool {
		return slices.ContainsFunc(cs, func(c Claim) bool {
			return c.shared != nil && c.shared.Namespace == admitted.Namespace && c.shared.Name == admitted.Name
		})
	}
	used := make([]quota.Usage, len(quotas))
	for i, q := range quotas {
		used[i] = quota.Taken(q.Status, own)
		used[i].Add(usage.charged[q.Name]...)
	}
	return func(charges ...fleet.Charge) error {
		for i, q := range quotas {
			if err := quota.Check(q.GPUQuota, used[i], quota.UsageOf(charges...)); err != nil {
				return err
			}
		}
		return nil
	}
}
