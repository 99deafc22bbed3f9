package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/image"
)

// Where Install puts Kerf.
const (
	Release              = "kerf"
	Namespace            = "kerf-system"
	PluginDaemonSet      = "kerf-plugin"
	ControllerDeployment = "kerf-controller"
	SchedulerDeployment  = "kerf-scheduler"
)

// WithScheduler is the value for Install that turns kerf-scheduler on.
const WithScheduler = "scheduler.enabled=true"

// Install packs bin/ into the image, installs or upgrades the chart with the
// simulator on, and waits until all its programs are ready. Each
// of values is a KEY=VALUE for helm's --set; those of earlier calls are forgotten.
func (c *Cluster) Install(ctx context.Context, values ...string) error {
	img, err := kerfImage()
	if err != nil {
		return err
	}
	if err := c.LoadImage(ctx, img); err != nil {
		return err
	}
	args := []string{
		"upgrade", "--install", Release, "helm/kerf", "--namespace", Namespace, "--create-namespace",
		"--set", "simulator.enabled=true",
		"--set", "image.repository=" + image.KerfRepository,
		"--set", "image.tag=" + image.Tag,
		// The tag never changes, so this is what rolls the pods after a rebuild.
		"--set", "podAnnotations.imageDigest=" + img.Digest,
	}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	if _, err := c.Helm(ctx, args...); err != nil || len(c.Nodes) == 0 {
		return err
	}
	if err := c.AwaitPlugin(ctx); err != nil {
		return err
	}
	if err := c.AwaitController(ctx); err != nil || !slices.Contains(values, WithScheduler) {
		return err
	}
	if err := c.awaitRollout(ctx, "deployment/"+SchedulerDeployment); err != nil {
		return err
	}
	return c.AwaitRouting(ctx)
}

// AwaitRouting waits until the API server sends GPU pods to kerf-scheduler.
func (c *Cluster) AwaitRouting(ctx context.Context) error {
	probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: corev1.PodSpec{
		Containers:     []corev1.Container{{Name: "main", Image: image.WorkloadName}},
		ResourceClaims: []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("probe")}},
	}}
	return await(ctx, "the routing", func(ctx context.Context) error {
		pod, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && pod.Spec.SchedulerName != SchedulerDeployment {
			return fmt.Errorf("a pod with a claim goes to %s", pod.Spec.SchedulerName)
		}
		return err
	})
}

// AwaitPlugin waits until the plugin's DaemonSet is up to date and ready.
func (c *Cluster) AwaitPlugin(ctx context.Context) error {
	return c.awaitRollout(ctx, "daemonset/"+PluginDaemonSet)
}

// AwaitController waits until the controller's Deployment is up to date and its
// webhook answers. It returns at once if the controller is not meant to run.
func (c *Cluster) AwaitController(ctx context.Context) error {
	deployment, err := c.Client.AppsV1().Deployments(Namespace).Get(ctx, ControllerDeployment, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || *deployment.Spec.Replicas == 0 {
		return err
	}
	if err := c.awaitRollout(ctx, "deployment/"+ControllerDeployment); err != nil {
		return err
	}
	return await(ctx, "the webhook", c.checkWebhook)
}

// checkWebhook tries a policy that only the webhook can refuse.
func (c *Cluster) checkWebhook(ctx context.Context) error {
	const wrong = `{"apiVersion": "kerf.dev/v1alpha1", "kind": "GPUPolicy", "metadata": {"name": "probe"}, "spec": {"selectors": [{}]}}`
	err := c.Client.Discovery().RESTClient().Post().AbsPath("/apis/kerf.dev/v1alpha1/gpupolicies").
		Param("dryRun", metav1.DryRunAll).Body([]byte(wrong)).Do(ctx).Error()
	if apierrors.IsForbidden(err) {
		return nil
	}
	return cmp.Or(err, errors.New("a wrong policy was admitted"))
}

func (c *Cluster) awaitRollout(ctx context.Context, workload string) error {
	_, err := c.Kubectl(ctx, "--namespace", Namespace, "rollout", "status", workload, "--timeout", patience.String())
	if err == nil {
		return nil
	}
	// The output of a failed kubectl is its explanation, so its error adds nothing.
	report := func(args ...string) []byte {
		out, _ := c.KubectlCommand(ctx, append(args, "--namespace", Namespace)...).CombinedOutput()
		return out
	}
	return fmt.Errorf("%s did not become ready: %w\n%s\n%s\n%s", workload, err,
		report("get", "pods", "--output", "wide"),
		report("events", "--types", "Warning"),
		report("logs", workload, "--all-containers", "--ignore-errors", "--tail", "20"),
	)
}
