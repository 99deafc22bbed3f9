package e2e

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/image"
)

// kubectl gives a wait the patience of any other, in place of its 30 s.
func (e *env) kubectl(args ...string) string {
	e.t.Helper()
	if args[0] == "wait" && !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--timeout") }) {
		args = append(slices.Clip(args), "--timeout", patience.String())
	}
	output, err := e.Kubectl(e.ctx(), args...)
	e.must(err)
	return output
}

func (e *env) apply(manifests ...string) {
	e.t.Helper()
	_, err := e.Feed(e.ctx(), strings.Join(manifests, "\n---\n"), "apply")
	e.must(err)
}

// namespace makes a namespace in which pods can be created at once.
func (e *env) namespace(name string) string {
	e.t.Helper()
	_, err := e.Client.CoreV1().Namespaces().Create(e.ctx(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	e.must(err)
	e.eventually(func() error {
		_, err := e.Client.CoreV1().ServiceAccounts(name).Get(e.ctx(), "default", metav1.GetOptions{})
		return err
	})
	return name
}

// workload describes pods that each have a claim for one device.
type workload struct {
	namespace, name, class string
	// selector is CEL in which a is the driver's attributes.
	selector string
	// request, requests and devices are YAML to add to the request, to the list
	// of requests, and beside that list.
	request, requests, devices string
	// pod and container are YAML to add to their specs.
	pod, container string
	count          int
}

func (w workload) claimSpec() string {
	selector := fmt.Sprintf(`cel.bind(a, device.attributes[%q], %s)`, driver, w.selector)
	if w.selector == "" {
		selector = "true"
	}
	return fmt.Sprintf(`{devices: {requests: [{name: gpu, exactly: {deviceClassName: %s, selectors: [{cel: {expression: %q}}], %s}}, %s], %s}}`,
		w.class, selector, w.request, w.requests, w.devices)
}

func (w workload) claim() string {
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s, namespace: %s}, spec: %s}`, w.name, w.namespace, w.claimSpec())
}

func (w workload) template() string {
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s, namespace: %s}, spec: {spec: %s}}`, w.name, w.namespace, w.claimSpec())
}

func (w workload) podSpec() string {
	return fmt.Sprintf(`{resourceClaims: [{name: gpu, resourceClaimTemplateName: %s}],
  containers: [{name: main, image: %q, command: [sh, -c, "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"], resources: {claims: [{name: gpu}]}, %s}], %s}`,
		w.name, image.WorkloadName, w.container, w.pod)
}

// replicaSet keeps one pod, labelled app=NAME.
func (w workload) replicaSet() string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: %s, namespace: %s},
  spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %[3]s}}}`, w.name, w.namespace, w.podSpec())
}

// manifests names the pods NAME-0, NAME-1 and so on, and labels them app=NAME.
func (w workload) manifests() []string {
	manifests := []string{w.template()}
	for i := range max(w.count, 1) {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s-%d, namespace: %s, labels: {app: %[1]s}}, spec: %[4]s}`,
			w.name, i, w.namespace, w.podSpec()))
	}
	return manifests
}

func opaque(kind, sharing string) string {
	return fmt.Sprintf(`config: [{opaque: {driver: %s, parameters: {apiVersion: resource.nvidia.com/v1beta1, kind: %s, sharing: %s}}}]`, driver, kind, sharing)
}

// run starts a workload and waits until each of its pods sees its own device.
func (e *env) run(w workload) []corev1.Pod {
	e.t.Helper()
	e.apply(w.manifests()...)
	pods := e.awaitRunning(w.namespace, "app="+w.name, max(w.count, 1))
	e.checkLogs(pods)
	return pods
}

func (e *env) remove(w workload) {
	e.t.Helper()
	e.kubectl("delete", "pods", "--namespace", w.namespace, "--selector=app="+w.name)
}

func (e *env) pods(namespace, selector string) []corev1.Pod {
	e.t.Helper()
	list, err := e.Client.CoreV1().Pods(namespace).List(e.ctx(), metav1.ListOptions{LabelSelector: selector, FieldSelector: "metadata.namespace!=kerf-system"})
	e.must(err)
	return list.Items
}

// awaitRunning waits until exactly that many of the pods run.
func (e *env) awaitRunning(namespace, selector string, count int) (running []corev1.Pod) {
	e.t.Helper()
	e.eventually(func() error {
		running = nil
		for _, pod := range e.pods(namespace, selector) {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				running = append(running, pod)
			}
		}
		if len(running) != count {
			return fmt.Errorf("%d pods of %s run, want %d", len(running), selector, count)
		}
		return nil
	})
	return running
}

// awaitEvent waits for an Event with a reason, whose message has some text.
func (e *env) awaitEvent(namespace, reason, text string) {
	e.t.Helper()
	e.eventually(func() error {
		events, err := e.Client.CoreV1().Events(namespace).List(e.ctx(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		if err != nil {
			return err
		}
		for _, event := range events.Items {
			if strings.Contains(event.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("no %s Event in %s mentions %q", reason, namespace, text)
	})
}
