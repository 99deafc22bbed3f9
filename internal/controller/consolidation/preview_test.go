package consolidation

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestAMoveIsNoUpdate(t *testing.T) {
	const (
		set = `metadata: {name: web, uid: owner}, spec: {template: {spec: {containers: [{image: old}]}}}, status: {updateRevision: one}`
		old = `metadata: {name: web-0, uid: pod, labels: {controller-revision-hash: one}, ownerReferences: [{uid: owner, controller: true}]},
		  spec: {containers: [{image: old}]}, status: {conditions: [{type: Ready, status: "True"}]}`
	)
	for change, want := range map[string]bool{
		``:                              true,
		`status: {updateRevision: two}`: false,
		`spec: {template: {spec: {containers: [{image: new}]}}}`: false,
		`spec: {replicas: 0}`:        false,
		`metadata: {uid: recreated}`: false,
	} {
		m := &Mover{api: fake.NewClientBuilder().WithObjects(read[appsv1.StatefulSet](t, set, change), read[corev1.Pod](t, old)).Build()}
		_, err := m.previewPod(t.Context(), &v1alpha1.RecentMove{Pod: "web-0", PodUID: "pod", Owner: "StatefulSet/web", OwnerUID: "owner"})
		if (err == nil) != want {
			t.Errorf("{%s}: got %v", change, err)
		}
	}
}

func TestNothingMovesWithoutTheScheduler(t *testing.T) {
	held := fmt.Sprintf(`metadata: {name: kerf-scheduler}, spec: {holderIdentity: a, leaseDurationSeconds: 3600, renewTime: %q}`, time.Now().Format(metav1.RFC3339Micro))
	for change, want := range map[string]bool{
		``:                           true,
		`metadata: {name: another}`:  false,
		`spec: {holderIdentity: ""}`: false,
		`spec: {renewTime: "2020-01-01T00:00:00.000000Z"}`: false,
	} {
		m := &Mover{api: fake.NewClientBuilder().WithObjects(read[coordinationv1.Lease](t, held, change)).Build()}
		if _, err := m.takeBest(t.Context(), nil, &cluster{noScheduler: m.checkScheduler(t.Context())}, nil); (err == nil) != want {
			t.Errorf("{%s}: got %v", change, err)
		}
	}
}
