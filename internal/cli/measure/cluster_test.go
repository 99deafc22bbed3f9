package measure

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/internal/cli/measure/load"
	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const standing = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: a, kerf.dev/isolation: required, pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}, imagePullSecrets: [{name: pull}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: pull, namespace: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unrelated, namespace: shop}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: one}, spec: {driver: gpu.nvidia.com, nodeName: one, pool: {name: one, generation: 1, resourceSliceCount: 1}, devices: [
  {name: whole, attributes: {type: {string: gpu}, productName: {string: NVIDIA A30}}},
  {name: half, attributes: {type: {string: mig}, profile: {string: 2g.12gb}, productName: {string: NVIDIA A30}}},
  {name: quarter, attributes: {type: {string: mig}, profile: {string: 1g.6gb}, productName: {string: NVIDIA A30}}}]}}`

const ranker = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: ranker, namespace: shop}, spec: {template: {
  metadata: {labels: {app: ranker}},
  spec: {hostNetwork: true, priorityClassName: high,
    volumes: [{name: v, projected: {sources: [{configMap: {name: settings}}, {secret: {name: absent, optional: true}}]}}],
    containers: [{name: main, ports: [{containerPort: 8000, hostPort: 8000}], livenessProbe: {tcpSocket: {port: 8000}},
      env: [{name: KEY, valueFrom: {secretKeyRef: {name: key, key: k}}}], resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`

// rig is a cluster in which replicas are ready at once, and generators have finished.
type rig struct {
	*fake.Clientset
	request Request
	notes   []string
	// started is called for each replica, by number.
	started  func(number int, pod *corev1.Pod)
	replicas []*corev1.Pod
	outcome  load.Outcome
}

func (r *rig) Note(text string)       { r.notes = append(r.notes, text) }
func (r *rig) Doing(int, int, string) {}

func decode(t *testing.T, text string) runtime.Object {
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte("---\n"+text), nil, nil)
	testcheck.Must(t, err)
	return object
}

func newRig(t *testing.T, sizes ...measurements.Size) *rig {
	r := &rig{Clientset: fake.NewSimpleClientset(), started: func(int, *corev1.Pod) {}}
	for text := range strings.SplitSeq(standing, "---") {
		testcheck.Must(t, r.Tracker().Add(decode(t, text)))
	}
	r.outcome = load.Outcome{Sustained: &load.Step{GoodPerSecond: 50.009, LatencyMS: 12.5}, Limit: load.Late}
	r.request = Request{
		Driver: "gpu.nvidia.com", Deployment: decode(t, ranker).(*appsv1.Deployment), Sizes: sizes, GeneratorImage: "kerf", Observer: r,
		File: filepath.Join(t.TempDir(), "m.csv"), ScheduleTimeout: time.Nanosecond, StartTimeout: time.Hour,
		Price: func(string, string) (*float64, error) { return new(1.8), nil },
	}
	r.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		pod := action.(clienttesting.CreateAction).GetObject().(*corev1.Pod)
		if pod.Spec.NodeName, pod.Status.Phase = "one", corev1.PodSucceeded; pod.Spec.Containers[0].Name == generatorName {
			return false, nil, nil
		}
		pod.Status = corev1.PodStatus{
			PodIP: "192.0.2.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ResourceClaimStatuses: []corev1.PodResourceClaimStatus{{ResourceClaimName: &pod.Name}},
		}
		templates := resourceapi.SchemeGroupVersion.WithResource("resourceclaimtemplates")
		if _, err := r.Tracker().Get(templates, pod.Namespace, *pod.Spec.ResourceClaims[0].ResourceClaimTemplateName); err != nil {
			return true, nil, err
		}
		r.replicas = append(r.replicas, pod)
		r.started(len(r.replicas), pod)
		held := resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{{Driver: "gpu.nvidia.com", Device: "whole"}}}
		return false, nil, r.Tracker().Add(&resourceapi.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace},
			Status:     resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{Devices: held}},
		})
	})
	r.PrependReactor("get", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		log, err := json.Marshal(load.Event{Outcome: &r.outcome})
		return action.GetSubresource() == "log", &runtime.Unknown{Raw: log}, err
	})
	return r
}

// changes lists the requests with a verb, as resource/name, with ID for the run's name.
func (r *rig) changes(verb string) (changes []string) {
	for _, action := range r.Actions() {
		name := ""
		if created, ok := action.(clienttesting.CreateActionImpl); ok {
			name = created.Object.(metav1.Object).GetName()
		} else if deleted, ok := action.(clienttesting.DeleteActionImpl); ok {
			name = deleted.Name
		}
		if rest, ok := strings.CutPrefix(name, "kerf-measure-"); ok {
			name = "ID" + rest[8:]
		}
		if action.GetResource().Resource == "resourceclaimtemplates" && name != "" {
			name = name[:len("ID-1")]
		}
		if action.GetVerb() == verb {
			changes = append(changes, action.GetResource().Resource+"/"+name)
		}
	}
	return changes
}
