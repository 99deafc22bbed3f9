package explain

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
)

func TestReadWorkload(t *testing.T) {
	meta := func(name, owner types.UID) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "team", Name: string(name), UID: name, OwnerReferences: []metav1.OwnerReference{{UID: owner, Controller: new(true)}}}
	}
	own, child, three := meta("w", ""), meta("child", "w"), new(int32(3))
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{Hostname: "marked"}}
	job := batchv1.JobSpec{Template: template, Parallelism: three}
	for kind, objects := range map[string][]runtime.Object{
		"Deployment":  {&appsv1.Deployment{ObjectMeta: own, Spec: appsv1.DeploymentSpec{Template: template, Replicas: three}}, &appsv1.ReplicaSet{ObjectMeta: child}},
		"ReplicaSet":  {&appsv1.ReplicaSet{ObjectMeta: own, Spec: appsv1.ReplicaSetSpec{Template: template, Replicas: three}}},
		"StatefulSet": {&appsv1.StatefulSet{ObjectMeta: own, Spec: appsv1.StatefulSetSpec{Template: template, Replicas: three}}},
		"DaemonSet":   {&appsv1.DaemonSet{ObjectMeta: own, Spec: appsv1.DaemonSetSpec{Template: template}, Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 3}}},
		"Job":         {&batchv1.Job{ObjectMeta: own, Spec: job}},
		"CronJob":     {&batchv1.CronJob{ObjectMeta: own, Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: job}}}, &batchv1.Job{ObjectMeta: child, Spec: job}},
	} {
		owners := []types.UID{"w", "child"}[:len(objects)]
		pod := &corev1.Pod{ObjectMeta: meta("pod", owners[len(owners)-1])}
		client := fake.NewClientset(append(objects, pod, &corev1.Pod{ObjectMeta: meta("other", "another")})...)
		got, err := ReadWorkload(t.Context(), client, kind, "team", "w")
		if err != nil {
			t.Fatalf("%s: %v", kind, err)
		}
		want := &Workload{kind: kind, namespace: "team", name: "w", template: template, wanted: 3, owners: owners, pods: []*corev1.Pod{pod}}
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(Workload{})); diff != "" {
			t.Errorf("%s:\n%s", kind, diff)
		}
	}
}
