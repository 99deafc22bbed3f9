package prom

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

const namespacesPerQuery = 50

// Ownership is what kube-state-metrics says of a Pod, a ReplicaSet or a Job.
type Ownership struct {
	Namespace, Kind, Name, UID string
	// Controlled is false if the owner, if there is one, is not the object's controller.
	Controlled           bool
	OwnerKind, OwnerName string
}

// EachOwnership visits those of some namespaces in a window. Of one kind, a later day's come later.
func (c *Client) EachOwnership(ctx context.Context, start, end time.Time, namespaces []string, visit func(Ownership)) error {
	for some := range slices.Chunk(namespaces, namespacesPerQuery) {
		for _, of := range []struct {
			kind, metric string
			name         model.LabelName
		}{{"Pod", "kube_pod_owner", "pod"}, {"ReplicaSet", "kube_replicaset_owner", "replicaset"}, {"Job", "kube_job_owner", "job_name"}} {
			err := c.EachDay(ctx, start, end, func(span string) string {
				return fmt.Sprintf("group by (namespace,%s,uid,owner_kind,owner_name,owner_is_controller) (last_over_time(%s%s))",
					of.name, c.Selector(of.metric, OneOf("namespace", some)), span)
			}, func(m model.Metric) {
				visit(Ownership{
					Namespace: string(m["namespace"]), Kind: of.kind, Name: string(m[of.name]), UID: string(m["uid"]),
					Controlled: m["owner_is_controller"] == "true", OwnerKind: string(m["owner_kind"]), OwnerName: string(m["owner_name"]),
				})
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
