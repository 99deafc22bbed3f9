package doctor

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/chart"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
)

const (
	// The API server may itself be what is wrong, so reads have time limits.
	firstAnswer = 15 * time.Second
	allAnswers  = 2 * time.Minute
	// slicesPerPage is small because decoded slices are large.
	slicesPerPage = 100
)

// source is what one read gave. Each can fail without the others.
type source[T any] struct {
	value T
	err   error
}

// cluster is all that the checks go by.
type cluster struct {
	driver, own, server string
	now                 time.Time

	gates    source[map[string]bool]
	nodes    source[[]*corev1.Node]
	gpuNodes source[[]v1alpha1.GPUNode]
	slices   source[[]slice]
	classes  source[[]*resourceapi.DeviceClass]
	// webhook says that the API server is set to call Kerf's.
	webhook source[bool]
	hooks   []admissionv1.ValidatingWebhook
	// autoscaler says that Cluster Autoscaler has written its status.
	autoscaler source[bool]
	kueueGates source[map[string]bool]

	// unbound are the pods of all namespaces that may want a GPU, and have no node.
	unbound source[[]*corev1.Pod]
	claims  source[claims]
	// halt is the move that stopped consolidation, if one did.
	halt     source[*v1alpha1.RecentMove]
	quotas   source[[]v1alpha1.GPUQuota]
	policies source[[]v1alpha1.GPUPolicy]
	pools    source[[]v1alpha1.GPUNodePool]

	// The others are those in Kerf's namespace.
	namespace source[string]
	fullname  chart.Fullname
	// pods are the plugin's, and componentPods those of the other programs.
	pods, componentPods source[[]*corev1.Pod]
	daemonSets          source[[]*appsv1.DaemonSet]
	deployments         source[[]*appsv1.Deployment]
	endpoints           source[[]*discoveryv1.EndpointSlice]
	refusals            source[[]*corev1.Event]

	hosts []host
}

// slice is what is kept of a ResourceSlice.
type slice struct {
	node string
	pool resourceapi.ResourcePool
	// foreign says that kerf-plugin is not among its known writers.
	foreign bool
}

func read(ctx context.Context, client kubernetes.Interface, driver string) (*cluster, error) {
	first, cancelFirst := context.WithTimeout(ctx, firstAnswer)
	defer cancelFirst()
	info, err := discovery.ToServerVersionInterfaceWithContext(client.Discovery()).ServerVersionWithContext(first)
	if err != nil {
		return nil, err
	}
	c := &cluster{driver: driver, server: info.GitVersion, now: time.Now()}
	reading, cancel := context.WithTimeout(ctx, allAnswers)
	defer cancel()
	var reads sync.WaitGroup
	reads.Go(func() { c.kueueGates.value, c.kueueGates.err = readKueueGates(reading, client) })
	reads.Go(func() { c.gates.value, c.gates.err = readGates(reading, client) })
	reads.Go(func() { c.slices.value, c.slices.err = readSlices(reading, client, driver) })
	reads.Go(func() { c.nodes = list[*corev1.Node](reading, client.CoreV1().Nodes().List, "") })
	reads.Go(func() { c.gpuNodes.value, c.gpuNodes.err = readGPUNodes(reading, client) })
	reads.Go(func() {
		c.classes = list[*resourceapi.DeviceClass](reading, client.ResourceV1().DeviceClasses().List, "")
	})
	reads.Go(func() { c.unbound = readUnbound(reading, client) })
	reads.Go(func() { c.halt.value, c.halt.err = readHalt(reading, client) })
	reads.Go(func() { c.quotas.value, c.quotas.err = snapshot.GPUQuotas(reading, client) })
	reads.Go(func() { c.claims.value, c.claims.err = readClaims(reading, client, driver) })
	reads.Go(func() { c.policies.value, c.policies.err = readPolicies(reading, client) })
	reads.Go(func() { c.pools.value, c.pools.err = readNodePools(reading, client) })
	c.readRelease(reading, client)
	configuration, err := client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(reading, c.fullname.String(), metav1.GetOptions{})
	if c.webhook.value = err == nil; err == nil {
		c.hooks = configuration.Webhooks
	} else if !apierrors.IsNotFound(err) {
		c.webhook.err = err
	}
	reads.Wait()
	c.readRefusals(reading, client)
	c.readAutoscaler(reading, client)
	return c, ctx.Err()
}

func (c *cluster) readRelease(ctx context.Context, client kubernetes.Interface) {
	const chartLabel = "app.kubernetes.io/part-of=kerf"
	release, err := installed.Find(ctx, client.RbacV1())
	namespace := release.Namespace
	c.fullname = release.Fullname
	if c.namespace = (source[string]{namespace, err}); err != nil {
		c.pods.err, c.componentPods.err, c.daemonSets.err, c.deployments.err, c.endpoints.err = err, err, err, err, err
		return
	}
	c.pods = list[*corev1.Pod](ctx, client.CoreV1().Pods(namespace).List, installed.PluginLabels)
	c.componentPods = list[*corev1.Pod](ctx, client.CoreV1().Pods(namespace).List, "app.kubernetes.io/name=kerf,"+componentLabel+" in (controller,scheduler,mps)")
	c.daemonSets = list[*appsv1.DaemonSet](ctx, client.AppsV1().DaemonSets(namespace).List, chartLabel)
	c.deployments = list[*appsv1.Deployment](ctx, client.AppsV1().Deployments(namespace).List, chartLabel)
	c.endpoints = list[*discoveryv1.EndpointSlice](ctx, client.DiscoveryV1().EndpointSlices(namespace).List, discoveryv1.LabelServiceName+"="+c.fullname.Of("webhook"))
}

func list[Item, List runtime.Object](ctx context.Context, lister func(context.Context, metav1.ListOptions) (List, error), labels string) (s source[[]Item]) {
	if s.err = snapshot.Each(ctx, lister, metav1.ListOptions{LabelSelector: labels}, func(item Item) { s.value = append(s.value, item) }); s.err != nil {
		s.value = nil
	}
	return s
}

func readGPUNodes(ctx context.Context, client kubernetes.Interface) ([]v1alpha1.GPUNode, error) {
	var nodes v1alpha1.GPUNodeList
	if err := snapshot.GetKerf(ctx, client, &nodes, "gpunodes"); err != nil {
		return nil, fmt.Errorf("list GPUNodes: %w", err)
	}
	return nodes.Items, nil
}

func readSlices(ctx context.Context, client kubernetes.Interface, driver string) (kept []slice, err error) {
	options := metav1.ListOptions{FieldSelector: resourceapi.ResourceSliceSelectorDriver + "=" + driver, Limit: slicesPerPage}
	err = snapshot.Each(ctx, client.ResourceV1().ResourceSlices().List, options, func(s *resourceapi.ResourceSlice) {
		byPlugin := slices.ContainsFunc(s.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == installed.Plugin })
		kept = append(kept, slice{node: ptr.Deref(s.Spec.NodeName, ""), pool: s.Spec.Pool, foreign: len(s.ManagedFields) > 0 && !byPlugin})
	})
	return kept, err
}

var gateSeries = regexp.MustCompile(`^kubernetes_feature_enabled\{name="(\w+)".*\} ([01])$`)

// readGates keeps none of the other series, which are tens of megabytes on a large cluster.
func readGates(ctx context.Context, client kubernetes.Interface) (map[string]bool, error) {
	body, err := client.CoreV1().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain, */*").Stream(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the API server's /metrics: %w", err)
	}
	defer body.Close()
	gates, lines := map[string]bool{}, bufio.NewScanner(body)
	for lines.Scan() {
		if match := gateSeries.FindSubmatch(lines.Bytes()); match != nil {
			gates[string(match[1])] = string(match[2]) == "1"
		}
	}
	if len(gates) == 0 {
		return nil, cmp.Or(lines.Err(), errors.New("the API server's /metrics does not list its feature gates"))
	}
	return gates, lines.Err()
}
