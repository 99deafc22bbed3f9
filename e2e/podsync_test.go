package e2e

import (
	"strings"
	"testing"

	"github.com/gofrs/flock"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/internal/node/podsync"
)

func TestAPodDoesNotWaitForTheKubeletsRetry(t *testing.T) {
	e := use(t)
	node, team := e.Nodes[0], e.namespace("synced")
	awaitSynced := func(app string) {
		t.Helper()
		if pod := e.awaitRunning(team, "app="+app, 1)[0]; pod.Annotations[podsync.Annotation] == "" {
			t.Errorf("nobody asked the kubelet to sync pod %s", pod.Name)
		}
	}

	// The test before may have just deleted a policy, and the scheduler takes
	// nothing from a pool whose plugin was stopped halfway through rewriting it.
	first := workload{namespace: team, name: "first", class: "mig.nvidia.com", selector: firstH100}
	e.run(first)
	e.remove(first)
	e.slicesOf(node.Name)

	t.Log("it is bound while the plugin restarts")
	lock := flock.New(node.HostPath("/var/lib/kubelet/plugins/" + driver + "/kerf/lock"))
	// Queueing for it first keeps the next plugin from getting there before the test.
	locked := make(chan error, 1)
	go func() { locked <- lock.Lock() }()
	e.kubectl("delete", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=plugin", "--field-selector=spec.nodeName="+node.Name, "--wait=false")
	e.must(<-locked)
	defer lock.Close()
	e.apply(workload{namespace: team, name: "early", class: "mig.nvidia.com", selector: firstH100}.manifests()...)
	e.awaitEvent(team, "FailedPrepareDynamicResources", driver)
	e.must(lock.Unlock())
	awaitSynced("early")

	t.Log("its claim has the name of one that the kubelet still knows")
	named := workload{namespace: team, name: "named", class: "mig.nvidia.com", selector: firstH100}
	pod := func(name string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `, namespace: ` + team + `, labels: {app: ` + name + `}}, spec: {resourceClaims: [{name: gpu, resourceClaimName: named}],
  containers: [{name: main, image: "` + image.WorkloadName + `", command: [sh, -c, "sleep 86400 & wait"], resources: {claims: [{name: gpu}]}}], terminationGracePeriodSeconds: 6}}`
	}
	e.apply(named.claim(), pod("old"))
	e.awaitRunning(team, "app=old", 1)
	e.must(node.Disconnect())
	e.kubectl("delete", "pod/old", "--namespace", team, "--force", "--grace-period=0")
	e.kubectl("delete", "resourceclaim/named", "--namespace", team)
	e.apply(named.claim(), strings.Replace(pod("new"), "Seconds: 6", "Seconds: 1", 1))
	e.kubectl("wait", "pod/new", "--namespace", team, "--for=condition=PodScheduled")
	e.must(node.Reconnect())
	e.awaitRunning(team, "app=new", 1)
	// On a busy machine the old pod may end before the kubelet gets to the new one.
	if strings.Contains(e.kubectl("get", "events", "--namespace", team), "same name") {
		t.Log("the kubelet has refused it")
		awaitSynced("new")
	}

	t.Log("a plugin can change nothing else of a pod, and no pod of another node")
	for _, c := range []struct {
		node, patch string
		allowed     bool
	}{
		{"node-1", `{"metadata": {"annotations": {"kerf.dev/sync-requested": "now"}}}`, true},
		{"node-2", `{"metadata": {"annotations": {"kerf.dev/sync-requested": "now"}}}`, false},
		{"node-1", `{"metadata": {"annotations": {"other": "value"}}}`, false},
		{"node-1", `{"metadata": {"labels": {"app": "other"}}}`, false},
		{"node-1", `{"metadata": {"finalizers": ["example.com/stay"]}}`, false},
		{"node-1", `{"status": {"message": "other"}}`, false},
	} {
		pods := kubernetes.NewForConfigOrDie(e.asPlugin(c.node)).CoreV1().Pods(team)
		_, err := pods.Patch(t.Context(), "early-0", types.MergePatchType, []byte(c.patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		if c.allowed && err != nil || !c.allowed && !apierrors.IsForbidden(err) {
			t.Errorf("%s sends %s: got %v", c.node, c.patch, err)
		}
	}
}
