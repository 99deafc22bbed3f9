package schedulerrig

import (
	"fmt"
	"strings"
	"testing"
)

// AddQuotas creates quotas with a namespace each. The first is on Namespace, and has room for any test.
func (r *Rig) AddQuotas(t testing.TB, count int) {
	t.Helper()
	var manifests []string
	for i := range count {
		namespace := Namespace
		if i > 0 {
			namespace = fmt.Sprint("team-", i)
		}
		manifests = append(manifests,
			fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {team: %[1]s}}}`, namespace),
			fmt.Sprintf(`{apiVersion: kerf.dev/v1alpha1, kind: GPUQuota, metadata: {name: %s}, spec: {namespaceSelector: {matchLabels: {team: %[1]s}},
  limit: 10000, guaranteed: 100, models: [{name: H100, limit: 9000}]}}`, namespace))
	}
	_, err := r.Feed(t.Context(), strings.Join(manifests, "\n---\n"), "apply", "--server-side")
	must(t, err)
}
