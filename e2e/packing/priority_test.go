package packing

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

var firstNode = rig.Nodes(1)[0].Name

// addPriorityClasses runs before the tests, so that admission knows of them in time.
func addPriorityClasses(t *testing.T, r *rig.Rig) {
	for name, policy := range map[string]corev1.PreemptionPolicy{"high": corev1.PreemptLowerPriority, "patient": corev1.PreemptNever} {
		class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: 100, PreemptionPolicy: &policy}
		_, err := r.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{})
		must(t, err)
	}
}

func ofClass(class string, w rig.Workload) rig.Workload {
	w.Pod.Spec.PriorityClassName = class
	return w
}

// submit creates the claims in order too: a scheduler that sees the pods first queues each as its claim comes.
func (e *env) submit(workloads ...rig.Workload) {
	e.t.Helper()
	for _, w := range workloads {
		e.AddClaims(e.t, w)
	}
	e.AddPods(e.t, workloads...)
}

// ending lists the pods that are being deleted. With no kubelet, they stay so.
func (e *env) ending() (names []string) {
	e.t.Helper()
	pods, err := e.Client.CoreV1().Pods(rig.Namespace).List(e.t.Context(), metav1.ListOptions{})
	must(e.t, err)
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

// preempt submits a workload, and waits for its nomination and for exactly these victims.
func (e *env) preempt(w rig.Workload, victims ...rig.Workload) {
	e.t.Helper()
	e.submit(ofClass("high", w))
	e.await(w, func(pod *corev1.Pod) bool { return pod.Status.NominatedNodeName != "" })
	eventually(e.t, func() error {
		if got, want := e.ending(), slices.Sorted(slices.Values(rig.Names(victims))); !slices.Equal(got, want) {
			return fmt.Errorf("the victims are %v, and should be %v", got, want)
		}
		return nil
	})
}

func (e *env) awaitEvent(w rig.Workload, reason, text string) {
	e.t.Helper()
	eventually(e.t, func() error {
		if notes := e.events(w, reason); !strings.Contains(notes, text) {
			return fmt.Errorf("the %s Events of %s say %q", reason, w.Pod.Name, notes)
		}
		return nil
	})
}

func (e *env) events(w rig.Workload, reason string) (notes string) {
	e.t.Helper()
	events, err := e.Client.CoreV1().Events(rig.Namespace).List(e.t.Context(), metav1.ListOptions{
		FieldSelector: fmt.Sprintf("reason=%s,involvedObject.name=%s", reason, w.Pod.Name),
	})
	must(e.t, err)
	for _, event := range events.Items {
		notes += event.Message
	}
	return notes
}

func testCheapestVictims(e *env) {
	e.addNodes("H100-80GB:2", rig.Nodes(1)...)
	// Upstream spares the oldest pods first. It would keep these two, and take the four on GPU 1.
	first, second := e.hold(firstNode, 0, "1g.10gb", 0), e.hold(firstNode, 0, "1g.10gb", 1)
	_, err := e.Kubectl(e.t.Context(), "patch", "pod", first.Pod.Name, second.Pod.Name, "--subresource=status", `--patch={"status": {"startTime": "2020-01-01T00:00:00Z"}}`)
	must(e.t, err)
	e.hold(firstNode, 0, "3g.40gb", 4)
	for start := range 4 {
		e.hold(firstNode, 1, "1g.10gb", start)
	}
	e.hold(firstNode, 1, "3g.40gb", 4)
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)

	patient := ofClass("patient", rig.Partitions("patient", "4g.40gb", 1))
	e.refuse(patient, "preemptionPolicy=Never")
	e.Remove(e.t, "patient")
	urgent := rig.Partitions("urgent", "4g.40gb", 1)
	e.preempt(urgent, first, second)

	// Slices 2 and 3 are free throughout, and neither path may give them away.
	thief, sly := rig.Partitions("thief", "1g.10gb", 1), onUpstreamsPath(rig.Partitions("sly", "1g.10gb", 1))
	e.refuse(thief, "needs 1g.10gb")
	e.refuse(sly, "cannot allocate all claims")
	e.Remove(e.t, first.Pod.Name)

	// The last victim is gone but its claim is not: that must cost nobody else their pod.
	must(e.t, e.Client.CoreV1().Pods(rig.Namespace).Delete(e.t.Context(), second.Pod.Name, *metav1.NewDeleteOptions(0)))
	eventually(e.t, func() error {
		// A change of a node's labels has waiting pods tried again.
		if _, err := e.Kubectl(e.t.Context(), "label", "--overwrite", "node", firstNode, fmt.Sprint("retry=", time.Now().UnixNano())); err != nil {
			return err
		}
		if verdict := rig.Verdict(e.await(urgent, func(*corev1.Pod) bool { return true })); !strings.Contains(verdict, "about to be released") {
			return fmt.Errorf("the verdict is %q", verdict)
		}
		return nil
	})
	e.Remove(e.t, second.Pod.Name)
	e.await(urgent, rig.Bound)
	expect(e.t, "the freed GPU's new holder", e.gpus("urgent"), []string{firstNode + "/0"})
	expect(e.t, "other victims", e.ending(), nil)
	expect(e.t, "what the others got", slices.Concat(e.gpus("thief"), e.gpus("sly")), nil)
}

func testProtectedVictims(e *env) {
	e.addNodes("H100-80GB:3", rig.Nodes(1)...)
	// One pod each, so both are cheaper than the two on GPU 2.
	shared := e.hold(firstNode, 0, "7g.80gb", 0)
	guarded := e.hold(firstNode, 1, "7g.80gb", 0)
	left, right := e.hold(firstNode, 2, "3g.40gb", 0), e.hold(firstNode, 2, "3g.40gb", 4)

	_, err := e.Kubectl(e.t.Context(), "label", "pod", guarded.Pod.Name, "guarded=true")
	must(e.t, err)
	budgets := e.Client.PolicyV1().PodDisruptionBudgets(rig.Namespace)
	_, err = budgets.Create(e.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "guarded"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"guarded": "true"}},
		},
	}, metav1.CreateOptions{})
	must(e.t, err)
	// A scheduler that starts now is sure to know of the budget and the label.
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)

	sharer := ofClass("high", rig.Plain("sharer"))
	sharer.Pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &shared.Claim.Name}}
	e.place(sharer)

	whole := rig.Claiming("whole", "gpu.nvidia.com", 1)
	e.preempt(whole, left, right)
	e.Remove(e.t, left.Pod.Name, right.Pod.Name)
	e.await(whole, rig.Bound)
	expect(e.t, "its GPU", e.gpus("whole"), []string{firstNode + "/2"})
}

func testNomineesKeepTheirOwnPlaces(e *env) {
	e.addNodes("H100-80GB:2", rig.Nodes(1)...)
	quick, slow := e.hold(firstNode, 0, "7g.80gb", 0), e.hold(firstNode, 1, "7g.80gb", 0)
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)
	first := rig.Claiming("first", "gpu.nvidia.com", 1, "a.index == 0")
	e.preempt(first, quick)

	// A second pod of the same claim needs no victim of its own.
	twin := ofClass("high", rig.Plain("twin"))
	twin.Pod.Spec.ResourceClaims = first.Pod.Spec.ResourceClaims
	e.refuse(twin, "about to be released")

	// This one could use either GPU, but must wait for its own victim.
	e.preempt(rig.Claiming("second", "gpu.nvidia.com", 1), quick, slow)
	e.Remove(e.t, quick.Pod.Name)
	e.await(first, rig.Bound)
	e.await(twin, rig.Bound)
	expect(e.t, "the victims left", e.ending(), []string{slow.Pod.Name})
}

func testDeadlines(e *env) {
	e.addNodes("H100-80GB:1", rig.Nodes(1)...)
	running := e.hold(firstNode, 0, "7g.80gb", 0)
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)
	job := func(name, deadline, runtime string) rig.Workload {
		w := rig.Claiming(name, "gpu.nvidia.com", 1)
		if deadline != "" {
			w.Pod.Annotations = map[string]string{"kerf.dev/deadline": deadline, "kerf.dev/expected-runtime": runtime}
		}
		e.refuse(w, "needs a whole GPU")
		return w
	}
	in := func(d time.Duration) string { return time.Now().Add(d).Format(time.RFC3339) }

	// The one with the least slack comes last, and is due after the others.
	typo := job("typo", "tomorrow", "1h")
	plain := job("plain", "", "")
	short := job("short", strings.Replace(in(5*time.Hour), "T", " ", 1), "1H")
	long := job("long", in(9*time.Hour), "8h 30m")
	doomed := job("doomed", in(10*time.Hour+3*time.Second), "10h")
	e.awaitEvent(typo, "InvalidAnnotation", `kerf.dev/deadline is "tomorrow"`)
	e.awaitEvent(doomed, "DeadlineUnreachable", "cannot meet its deadline")
	expect(e.t, "Events of a pod with time left", e.events(long, "DeadlineUnreachable"), "")
	expect(e.t, "pods preempted for a deadline", e.ending(), nil)

	e.Remove(e.t, plain.Pod.Name)
	for _, next := range []rig.Workload{doomed, long, short, typo} {
		e.Remove(e.t, running.Pod.Name)
		e.await(next, rig.Bound)
		running = next
	}
}
