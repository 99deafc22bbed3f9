package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/internal/cli/top"
)

// awaitStandingUse works out each figure from the workload's flags and its device's geometry.
func awaitStandingUse(t *testing.T, args ...string) {
	t.Helper()
	const twoSlices, oneSlice = (2.0/7 + 2.0/8) / 2, (1.0/7 + 1.0/8) / 2
	allocated := map[string]float64{"train": 1, "chat": twoSlices, "embed": oneSlice, "notebook": 0.25, "legacy": oneSlice}
	want := map[string]top.Row{}
	for _, w := range standing {
		row := top.Row{
			Namespace: w.namespace, Name: w.name, Node: "node-1", Pods: []string{w.name}, State: top.Prepared, AllocatedGPUs: new(allocated[w.name]),
			UtilizationRatio: new(float64(w.busy) / 100), BusyGPUs: new(float64(w.busy) / 100), MemoryUsedBytes: new(int64(w.memory) << 20),
		}
		if w.class == "mig.nvidia.com" {
			*row.BusyGPUs *= allocated[w.name]
		}
		if w.name == "legacy" {
			row.Node, row.UtilizationRatio, row.BusyGPUs = "node-2", nil, nil
		}
		want[w.name] = row
	}
	eventually(t, func() error {
		// A right that was just granted may not be in force yet.
		r := kerf(t, append(args, "top", "-A", "-o", "json")...)
		if err := r.check(0); err != nil {
			return err
		}
		got := map[string]top.Row{}
		for _, row := range decode[top.Table](t, r).Claims {
			got[row.Name] = row
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 0.005), cmpopts.IgnoreFields(top.Row{}, "Device", "MemoryAllocatedBytes", "IdleSeconds")); diff != "" {
			return fmt.Errorf("%s", diff)
		}
		if idle := got["embed"].IdleSeconds; *idle == 0 || *got["train"].IdleSeconds != 0 || got["legacy"].IdleSeconds != nil || *got["notebook"].MemoryAllocatedBytes != 20<<30 {
			return fmt.Errorf("wrong idle times or grant in %+v", got)
		}
		return nil
	})
}

func TestTopShowsTheStandingLoads(t *testing.T) {
	awaitStandingUse(t)
	all := awaitKerf(t, []string{"top", "-A", "--sort-by", "Busy"}, 0, "2.0/20.0", "1 of 5 unmeasured")
	t.Log("\n" + all.stdout)
	var order []string
	for line := range strings.Lines(all.stdout) {
		order = append(order, strings.Fields(line)[1])
	}
	// The last is the total of what is allocated.
	if got := strings.Join(order, " "); got != "CLAIM train chat notebook embed legacy 1.79" {
		t.Errorf("got %s", got)
	}
	if one := awaitKerf(t, []string{"top", "-n", "research"}, 0, "train", "90%", "1.25"); strings.Contains(one.stdout, "chat") {
		t.Error(one.stdout)
	}
	kerf(t, "top").expect(t, 0, "No claim in the namespace default")
	kerf(t, "top", "--sort-by", "colour").expect(t, 2, "choose one of allocated, busy")
	kerf(t, "top", "--driver-name", "gpu.example.com").expect(t, 1, "give --driver-name=gpu.nvidia.com")
}

// grant gives a user rules in the whole cluster, and others in Kerf's namespace.
func grant(t *testing.T, user, everywhere, inKerf string) {
	t.Helper()
	const rbac = `{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %s, namespace: ` + cluster.Namespace + `}, %s}`
	var manifests []string
	for kind, rules := range map[string]string{"ClusterRole": everywhere, "Role": inKerf} {
		manifests = append(manifests, fmt.Sprintf(rbac, kind, user, "rules: ["+rules+"]"), fmt.Sprintf(rbac, kind+"Binding", user,
			fmt.Sprintf(`roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %s}, subjects: [{kind: User, name: %[2]s}]`, kind, user)))
	}
	apply(t, manifests...)
}

const findKerf = `{apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [kerf-plugin], verbs: [get]}`

func TestTopNeedsOnlyItsDocumentedRights(t *testing.T) {
	grant(t, "top", findKerf+`, {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}`, "")
	eventually(t, func() error {
		if refused := kerf(t, "top", "--as=top").expect(t, 1, "forbidden"); !strings.Contains(refused.stderr, "the Role kerf-top") {
			return fmt.Errorf("it says %s", refused.stderr)
		}
		return nil
	})
	kubectl(t, "create", "rolebinding", "kerf-top", "--role=kerf-top", "--user=top", "--namespace", cluster.Namespace)
	awaitStandingUse(t, "--as=top")
	if refused := kerf(t, "top", "--as=nobody").expect(t, 1, "forbidden", "ask the cluster's administrator"); strings.Count(refused.stderr, "\n") != 1 {
		t.Error(refused.stderr)
	}
}

func TestTopNeverAsksATenantsLookalike(t *testing.T) {
	apply(t, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: kerf-plugin, namespace: research}}`,
		fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: kerf-plugin, namespace: research, labels: {app.kubernetes.io/name: kerf, app.kubernetes.io/component: plugin}},
  spec: {nodeName: node-1, serviceAccountName: kerf-plugin, terminationGracePeriodSeconds: 0,
  containers: [{name: plugin, image: %q, command: [busybox, httpd, -f, -vv, -p, "8080"], ports: [{name: https, containerPort: 8080}]}]}}`, image.KerfName))
	kubectl(t, "wait", "--for=condition=Ready", "pod/kerf-plugin", "--namespace=research", "--timeout=2m")
	awaitStandingUse(t)
	// A request of the test's own shows that the log would have had kerf's.
	var log string
	eventually(t, func() error {
		_, err := use(t).Kubectl(t.Context(), "get", "--raw=/api/v1/namespaces/research/pods/kerf-plugin:8080/proxy/last")
		if log = kubectl(t, "logs", "kerf-plugin", "--namespace=research"); !strings.Contains(log, "/last") {
			return fmt.Errorf("the log is %q: %w", log, err)
		}
		return nil
	})
	// A TLS handshake would show as a bad request.
	if strings.Contains(log, "/usage") || strings.Contains(log, "response:400") {
		t.Error(log)
	}
}
