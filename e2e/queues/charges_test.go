//go:build interop

package queues

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// ask is a job's limits, or else the request of its claim.
type ask struct{ limits, request string }

type charge struct{ GPUs, MiB int64 }

func (q queue) chargesBySize(t *testing.T) {
	jobs := map[string]struct {
		ask
		want charge
	}{
		"whole":          {ask{limits: "nvidia.com/gpu: 1"}, charge{GPUs: 1}},
		"size":           {ask{limits: "kerf.dev/gpu-memory: 12Gi"}, charge{MiB: 12288}},
		"two-of-a-size":  {ask{limits: "kerf.dev/gpu-memory: 6Gi, nvidia.com/gpu: 2"}, charge{MiB: 2 * 6144}},
		"with-compute":   {ask{limits: "kerf.dev/gpu-memory: 8Gi, kerf.dev/gpu-compute: 10"}, charge{MiB: 8192}},
		"hami":           {ask{limits: "nvidia.com/gpumem: 4000, nvidia.com/gpu: 1"}, charge{MiB: 4000}},
		"profile-limit":  {ask{limits: "nvidia.com/mig-1g.10gb: 2"}, charge{MiB: 2 * 9984}},
		"profile-class":  {ask{request: "deviceClassName: 1g.10gb.mig.nvidia.com"}, charge{MiB: 9984}},
		"share":          {ask{request: "deviceClassName: shared.gpu.nvidia.com, capacity: {requests: {memory: 5Gi}}"}, charge{MiB: 5120}},
		"isolated-piece": {ask{request: "deviceClassName: isolated.gpu.nvidia.com, capacity: {requests: {memory: 12Gi}}"}, charge{MiB: 12288}},
		"selected": {
			ask{request: `deviceClassName: mig.nvidia.com, selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "3g.40gb"'}}]`},
			charge{MiB: 40448},
		},
	}
	for name, job := range jobs {
		q.submit(t, name, job.ask)
	}
	for name, job := range jobs {
		if got := q.awaitCharge(t, name); got != job.want {
			t.Errorf("job %s is charged %+v, want %+v", name, got, job.want)
		}
		q.awaitRunning(t, name)
	}

	// Of 159Gi, about 37Gi are left.
	q.submit(t, "late", ask{limits: "kerf.dev/gpu-memory: 60Gi"})
	testcheck.Eventually(t, func() error {
		status := q.workloadOf(t, "late")
		if reserved := meta.FindStatusCondition(status.Conditions, "QuotaReserved"); reserved == nil || !strings.Contains(reserved.Message, "insufficient unused quota for kerf.dev/gpu-memory") {
			return fmt.Errorf("the job above the quota has %+v", status)
		}
		return nil
	})
	if pods := q.podsOf(t, "late"); len(pods) > 0 {
		t.Errorf("the job above the quota has the pod %s", pods[0].Name)
	}
	q.kubectl(t, "delete", "job", "selected")
	q.awaitRunning(t, "late")
}

func (q queue) leavesTheLastWordToAGPUQuota(t *testing.T) {
	q.kubectl(t, "delete", "jobs", "--all")
	testcheck.Eventually(t, func() error {
		if left := q.kubectl(t, "get", "pods,resourceclaims", "--output=name"); left != "" {
			return fmt.Errorf("earlier jobs have left %s", left)
		}
		return nil
	})
	q.apply(t, `{apiVersion: kerf.dev/v1alpha1, kind: GPUQuota, metadata: {name: team},
  spec: {limit: 1, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+namespace+`}}}}`)
	q.kubectl(t, "wait", "gpuquota/team", "--for=jsonpath={.status.namespaces}=1", "--timeout=2m")
	q.kubectl(t, "wait", "namespace/"+namespace, "--for=jsonpath={.metadata.labels."+strings.ReplaceAll(v1alpha1.QuotaLabel, ".", `\.`)+"}", "--timeout=2m")
	q.submit(t, "first", ask{limits: "nvidia.com/gpu: 1"})
	q.awaitRunning(t, "first")

	q.submit(t, "second", ask{limits: "kerf.dev/gpu-memory: 12Gi"})
	q.awaitCharge(t, "second")
	testcheck.Eventually(t, func() error {
		pods := q.podsOf(t, "second")
		if len(pods) != 1 || pods[0].Spec.NodeName != "" || !strings.Contains(fmt.Sprint(pods[0].Status.Conditions), "GPUQuota team has no room") {
			return fmt.Errorf("the job that Kueue admits above the GPUQuota has the pods %v", pods)
		}
		return nil
	})
	q.kubectl(t, "delete", "job", "first")
	q.awaitRunning(t, "second")
}

func (q queue) apply(t *testing.T, manifest string) {
	t.Helper()
	_, err := q.Feed(t.Context(), "---\n"+manifest, "apply", "--validate=false", "--namespace", namespace)
	must(t, err)
}

// submit queues a job that runs until it is deleted.
func (q queue) submit(t *testing.T, name string, a ask) {
	t.Helper()
	claims, resources := "", "limits: {"+a.limits+"}"
	if a.request != "" {
		q.apply(t, fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s},
  spec: {spec: {devices: {requests: [{name: gpu, exactly: {%s}}]}}}}`, name, a.request))
		claims, resources = "{name: gpu, resourceClaimTemplateName: "+name+"}", "claims: [{name: gpu}]"
	}
	q.apply(t, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {kueue.x-k8s.io/queue-name: batch}},
  spec: {template: {spec: {restartPolicy: Never, terminationGracePeriodSeconds: 1, tolerations: [{key: nvidia.com/gpu, operator: Exists}], resourceClaims: [%s],
  containers: [{name: main, image: "localhost/kerf-workload:dev", command: [sleep, "3600"], resources: {%s}}]}}}}`, name, claims, resources))
}

// workloadStatus is a part of that of Kueue's Workload.
type workloadStatus struct {
	Conditions []metav1.Condition
	Admission  struct {
		PodSetAssignments []struct{ ResourceUsage corev1.ResourceList }
	}
}

// workloadOf is empty until Kueue has seen the job.
func (q queue) workloadOf(t *testing.T, name string) workloadStatus {
	t.Helper()
	job, err := q.Client.BatchV1().Jobs(namespace).Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	var list struct {
		Items []struct{ Status workloadStatus }
	}
	must(t, json.Unmarshal([]byte(q.kubectl(t, "get", "workloads.kueue.x-k8s.io", "--selector=kueue.x-k8s.io/job-uid="+string(job.UID), "--output=json")), &list))
	if len(list.Items) == 0 {
		return workloadStatus{}
	}
	return list.Items[0].Status
}

func (q queue) awaitCharge(t *testing.T, job string) charge {
	t.Helper()
	var status workloadStatus
	testcheck.Eventually(t, func() error {
		if status = q.workloadOf(t, job); len(status.Admission.PodSetAssignments) == 0 {
			return fmt.Errorf("job %s is not admitted: %+v", job, status.Conditions)
		}
		return nil
	})
	usage := status.Admission.PodSetAssignments[0].ResourceUsage
	gpus, memory := usage["nvidia.com/gpu"], usage["kerf.dev/gpu-memory"]
	return charge{gpus.Value(), memory.Value() / gpu.MiB}
}

func (q queue) podsOf(t *testing.T, job string) []corev1.Pod {
	t.Helper()
	pods, err := q.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "job-name=" + job})
	must(t, err)
	return pods.Items
}

func (q queue) awaitRunning(t *testing.T, job string) {
	t.Helper()
	testcheck.Eventually(t, func() error {
		if pods := q.podsOf(t, job); len(pods) != 1 || pods[0].Status.Phase != corev1.PodRunning || pods[0].Spec.SchedulerName != fleet.SchedulerName {
			return fmt.Errorf("job %s does not run under %s: %v", job, fleet.SchedulerName, pods)
		}
		return nil
	})
}
