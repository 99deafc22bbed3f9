package prepare

import (
	"context"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Collected returns the claims that were released as abandoned, and may yet gain a pod.
func (p *Preparer) Collected() (claims []record.Claim) {
	for _, claim := range p.collected.Range {
		claims = append(claims, claim.(record.Claim))
	}
	return claims
}

// revive serves a collected claim that is allocated here again. Its Unprepare may
// only have been late, and a pod that joins the claim first cancels that call and
// gets no Prepare. It needs the claim's turn.
func (p *Preparer) revive(ctx context.Context, uid string) error {
	stored, collected := p.collected.Load(uid)
	if !collected {
		return nil
	}
	claim := stored.(record.Claim)
	live, err := p.fetch(ctx, claim)
	switch {
	case err != nil:
		return err
	case string(live.UID) != uid:
		p.collected.Delete(uid)
	// The kubelet has one device ID for each of the earlier holds.
	case len(p.resultsOf(live)) == len(claim.Holds):
		if _, err = p.serve(ctx, live, 0); err == nil {
			klog.FromContext(ctx).Info("A claim that was released as abandoned is allocated again, and so is prepared again", "claim", claim.String(), "devices", p.allocatedNames(live))
			p.Observer.Prepared(recordOf(live), nil)
		}
	}
	return err
}
