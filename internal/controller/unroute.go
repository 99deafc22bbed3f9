package controller

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

const (
	// schedulerName is also the name of the chart's routing policy and its binding.
	schedulerName = fleet.SchedulerName
	// routingLag outlasts the second that an API server takes to reload its policies.
	routingLag = 3 * time.Second
)

// unroute stops new pods from going to kerf-scheduler, and lists those that
// still wait for it: a pod's scheduler cannot be changed.
func unroute(ctx context.Context, api kubernetes.Interface, out io.Writer) error {
	err := api.AdmissionregistrationV1().MutatingAdmissionPolicyBindings().Delete(ctx, schedulerName, metav1.DeleteOptions{})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove the routing to %s: %w", schedulerName, err)
	}
	time.Sleep(routingLag)

	var waiting []string
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	})
	unbound := metav1.ListOptions{FieldSelector: "spec.nodeName=,status.phase=Pending,spec.schedulerName=" + schedulerName}
	err = pages.EachListItem(ctx, unbound, func(object runtime.Object) error {
		pod := object.(*corev1.Pod)
		remedy := "delete it and create it again"
		if owner := metav1.GetControllerOf(pod); owner != nil {
			remedy = fmt.Sprintf("delete it, for %s %s to replace", owner.Kind, owner.Name)
		}
		waiting = append(waiting, fmt.Sprintf("  %s/%s: %s\n", pod.Namespace, pod.Name, remedy))
		return nil
	})
	if err != nil {
		return fmt.Errorf("list the pods that wait for %s: %w", schedulerName, err)
	}
	verdict := "None waits for it."
	if len(waiting) > 0 {
		verdict = "These wait for it, and no other scheduler will take them:"
	}
	_, err = fmt.Fprintf(out, "New pods no longer go to %s. %s\n%s", schedulerName, verdict, strings.Join(waiting, ""))
	return err
}
