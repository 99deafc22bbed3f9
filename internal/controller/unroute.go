package controller

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/chart"
	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

const (
	// schedulerName is also the name of the scheduler's Lease.
	schedulerName = fleet.SchedulerName
	// routingLag outlasts the second that an API server takes to reload its policies.
	routingLag = 3 * time.Second
)

// unroute removes the admission policy binding that gives new pods kerf-scheduler as their
// schedulerName, and lists those that still wait for it: a pod's scheduler cannot be changed.
func unroute(ctx context.Context, api client.Client, fullname chart.Fullname, out io.Writer) error {
	err := api.Delete(ctx, &admissionv1.MutatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: fullname.Of("scheduler")}})
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("remove the routing to %s: %w", schedulerName, err)
	}
	time.Sleep(routingLag)

	var waiting []string
	err = paging.Each(ctx, api, &corev1.PodList{}, func(pod *corev1.Pod) error {
		remedy := "delete it and create it again"
		if owner := metav1.GetControllerOf(pod); owner != nil {
			remedy = fmt.Sprintf("delete it, for %s %s to replace", owner.Kind, owner.Name)
		}
		waiting = append(waiting, fmt.Sprintf("  %s/%s: %s\n", pod.Namespace, pod.Name, remedy))
		return nil
	}, client.MatchingFields{"spec.nodeName": "", "status.phase": string(corev1.PodPending), "spec.schedulerName": schedulerName})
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
