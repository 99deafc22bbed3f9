package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

// Live is what the cluster has now. The zero value knows nothing.
type Live struct {
	// Pods are those that ask for a device.
	Pods map[Object]*corev1.Pod
	// Templates are those of Deployments, StatefulSets, DaemonSets, Jobs, CronJobs and ownerless ReplicaSets that ask for a device.
	Templates map[Object]*corev1.PodTemplateSpec
	Warnings  []string

	// owners has every object that was listed. One without a controller is its own owner.
	owners map[Object]Object
	listed map[string]bool
	// named are the owners that pods tell of, each with its own owner if that is plain, for a user who may not list them.
	named map[Object]Object
	// homes has every pod that is on a node.
	homes map[Object]home
	nodes map[string]sharing
}

// ReadLive lists one namespace, or all if it is empty. A list that is forbidden is left out with a warning.
func ReadLive(ctx context.Context, client kubernetes.Interface, namespace string) (*Live, error) {
	l := &Live{
		Pods: map[Object]*corev1.Pod{}, Templates: map[Object]*corev1.PodTemplateSpec{},
		owners: map[Object]Object{}, listed: map[string]bool{}, named: map[Object]Object{}, homes: map[Object]home{}, nodes: map[string]sharing{},
	}
	apps, batch, all := client.AppsV1(), client.BatchV1(), metav1.ListOptions{}
	var forbidden []string
	for _, list := range []struct {
		kind string
		read func(visit func(runtime.Object)) error
	}{
		{KindPod, func(visit func(runtime.Object)) error {
			return snapshot.Each(ctx, client.CoreV1().Pods(namespace).List, all, visit)
		}},
		{"ReplicaSet", func(visit func(runtime.Object)) error {
			return snapshot.Each(ctx, apps.ReplicaSets(namespace).List, all, visit)
		}},
		{"Deployment", func(visit func(runtime.Object)) error {
			return snapshot.Each(ctx, apps.Deployments(namespace).List, all, visit)
		}},
		{"StatefulSet", func(visit func(runtime.Object)) error {
			return snapshot.Each(ctx, apps.StatefulSets(namespace).List, all, visit)
		}},
		{"DaemonSet", func(visit func(runtime.Object)) error {
			return snapshot.Each(ctx, apps.DaemonSets(namespace).List, all, visit)
		}},
		{"Job", func(visit func(runtime.Object)) error {
			return snapshot.Each(ctx, batch.Jobs(namespace).List, all, visit)
		}},
		{"CronJob", func(visit func(runtime.Object)) error {
			return snapshot.Each(ctx, batch.CronJobs(namespace).List, all, visit)
		}},
		{"Node", func(visit func(runtime.Object)) error {
			return snapshot.Each(ctx, client.CoreV1().Nodes().List, all, visit)
		}},
	} {
		err := list.read(func(object runtime.Object) { l.add(list.kind, object) })
		if apierrors.IsForbidden(err) {
			forbidden = append(forbidden, list.kind+"s")
		} else if err != nil {
			return nil, err
		}
		l.listed[list.kind] = err == nil
	}
	if len(forbidden) > 0 {
		l.Warnings = append(l.Warnings, fmt.Sprintf("You may not list %s, so owners, requests or time-sliced nodes may be missed. Ask for that permission, in all namespaces or in the one that recommend is given with -n.", strings.Join(forbidden, ", ")))
	}
	return l, nil
}

func (l *Live) add(kind string, object runtime.Object) {
	meta := object.(metav1.Object)
	self := Object{meta.GetNamespace(), kind, meta.GetName()}
	l.owners[self] = self
	if owner := metav1.GetControllerOfNoCopy(meta); owner != nil {
		l.owners[self] = Object{self.Namespace, owner.Kind, owner.Name}
	}
	var template corev1.PodTemplateSpec
	switch object := object.(type) {
	case *corev1.Node:
		l.nodes[object.Name] = sharingOf(object)
	case *corev1.Pod:
		l.addPod(self, object)
		if asksForDevice(&object.ObjectMeta, &object.Spec) {
			l.Pods[self] = object.DeepCopy()
			l.Pods[self].ManagedFields = nil
		}
	case *appsv1.ReplicaSet:
		if l.owners[self] == self {
			template = object.Spec.Template
		}
	case *appsv1.Deployment:
		template = object.Spec.Template
	case *appsv1.StatefulSet:
		template = object.Spec.Template
	case *appsv1.DaemonSet:
		template = object.Spec.Template
	case *batchv1.Job:
		template = object.Spec.Template
	case *batchv1.CronJob:
		template = object.Spec.JobTemplate.Spec.Template
	}
	if asksForDevice(&template.ObjectMeta, &template.Spec) {
		l.Templates[self] = &template
	}
}

func (l *Live) addPod(self Object, pod *corev1.Pod) {
	if pod.Spec.NodeName != "" {
		l.homes[self] = home{pod.Spec.NodeName, pod.CreationTimestamp.Time}
	}
	owner, controlled := l.Controller(self)
	if !controlled {
		return
	}
	above := owner
	if name, made := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); made && owner.Kind == "ReplicaSet" {
		above = Object{owner.Namespace, "Deployment", name}
	}
	l.named[owner], l.named[above] = above, above
}

// Lacks says that the object's kind was listed, and it was not there.
func (l *Live) Lacks(o Object) bool {
	_, exists := l.owners[o]
	return l.listed[o.Kind] && !exists
}

// Has says that the object was listed.
func (l *Live) Has(o Object) bool {
	_, exists := l.owners[o]
	return exists
}

// Controller returns the object's, such as the operator's resource that made a Deployment.
func (l *Live) Controller(o Object) (Object, bool) {
	owner, exists := l.owners[o]
	return owner, exists && owner != o
}

func asksForDevice(meta *metav1.ObjectMeta, spec *corev1.PodSpec) bool {
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		for name := range container.Resources.Limits {
			if strings.Contains(string(name), "/") {
				return true
			}
		}
	}
	for key := range meta.Annotations {
		if key == "gpu-fraction" || strings.Contains(key, "gpu-memory") {
			return true
		}
	}
	return len(spec.ResourceClaims) > 0
}
