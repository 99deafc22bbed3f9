package prepare

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// checkGroup accepts the group that a new share names only if its namespace is in that group.
func (p *Preparer) checkGroup(ctx context.Context, r request) error {
	group, grouped := r.tenant.Group()
	if _, admitted := p.Reservations.Claim(r.claim.UID); admitted || !grouped || !slices.ContainsFunc(r.claim.Holds, record.Hold.IsMPSShare) {
		return nil
	}
	namespace, err := p.Core.Namespaces().Get(ctx, r.claim.Namespace, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("look up the MPS group of the claim's namespace: %w", err)
	}
	if group == "" || namespace.Labels[sharing.GroupLabel] != group {
		return finalError{fmt.Errorf("the claim was made for the MPS group %q, but its namespace does not have the label %s=%[1]s; recreate the claim", group, sharing.GroupLabel)}
	}
	return nil
}
