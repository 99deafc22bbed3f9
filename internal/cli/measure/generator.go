package measure

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/measure/load"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
)

const (
	// GeneratorCommand is the subcommand of kerf measure that the generator's pod runs. No Deployment can have its name.
	GeneratorCommand = "_generate"
	generatorRole    = "the load generator"
	generatorName    = "generator"
	imageRemedy      = "give --generator-image this version of Kerf's image, where the replica's pull secrets can get it"
)

func pluginImage(ctx context.Context, client kubernetes.Interface) (string, error) {
	release, err := installed.Find(ctx, client.RbacV1())
	if err == nil {
		plugin, getErr := client.AppsV1().DaemonSets(release.Namespace).Get(ctx, release.Fullname.Of("plugin"), metav1.GetOptions{})
		if err = getErr; err == nil {
			return plugin.Spec.Template.Spec.Containers[0].Image, nil
		}
	}
	return "", fmt.Errorf("cannot find Kerf's image for the load generator, which --generator-image can name: %w", err)
}

// generatorPod meets the restricted Pod Security Standard. It prefers the server's
// node, which has the plugin's image already and no network in between.
func (r *run) generatorPod(server *corev1.Pod) *corev1.Pod {
	sameNode := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{server.Spec.NodeName}},
	}}
	return &corev1.Pod{ObjectMeta: r.scratch.meta(server.Name + "-load"), Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(lifetimeSeconds)), TerminationGracePeriodSeconds: new(int64(1)),
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		ImagePullSecrets: server.Spec.ImagePullSecrets, Tolerations: server.Spec.Tolerations,
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: sameNode}},
		}},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(65532)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Volumes: []corev1.Volume{{Name: "plan", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: r.scratch.id}}}},
		Containers: []corev1.Container{{
			Name: generatorName, Image: r.GeneratorImage, ImagePullPolicy: corev1.PullIfNotPresent,
			Command:      []string{"kerf", "measure", GeneratorCommand, "/plan/" + planKey, net.JoinHostPort(server.Status.PodIP, strconv.Itoa(r.Port))},
			VolumeMounts: []corev1.VolumeMount{{Name: "plan", MountPath: "/plan", ReadOnly: true}},
			// A limit on CPU would stall it in the middle of a step.
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
				Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")},
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}}
}

// generate runs the search in the cluster, as through a port-forward it would measure the tunnel.
func (r *run) generate(ctx context.Context, server *corev1.Pod, progress func([]load.Step)) (outcome load.Outcome, err error) {
	pod := r.generatorPod(server)
	if err := r.createPod(ctx, pod); err != nil {
		return outcome, err
	}
	_, err = r.awaitStart(ctx, pod.Name, generatorRole, func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodSucceeded
	})
	if err == nil {
		err = poll(ctx, func(ctx context.Context) (bool, error) {
			found, err := r.follow(ctx, server.Name, pod.Name, progress)
			if found != nil {
				outcome = *found
			}
			return found != nil, err
		})
	}
	if crash, ok := errors.AsType[crashError](err); ok && crash.role == generatorRole || errors.Is(err, errImage) {
		return outcome, fmt.Errorf("%s; %s", err.Error(), imageRemedy)
	}
	return outcome, err
}

// follow looks once. The outcome is nil until the generator has finished.
func (r *run) follow(ctx context.Context, server, generator string, progress func([]load.Step)) (outcome *load.Outcome, err error) {
	pod, err := r.livePod(ctx, generator, generatorRole)
	if err != nil {
		return nil, err
	}
	log, err := r.client.CoreV1().Pods(pod.Namespace).GetLogs(generator, &corev1.PodLogOptions{Container: generatorName}).DoRaw(ctx)
	if err != nil {
		return nil, readError{fmt.Errorf("read the log of %s: %w", generatorRole, err)}
	}
	var steps []load.Step
	for line := range bytes.Lines(log) {
		var event load.Event
		if json.Unmarshal(line, &event) == nil && event.Step != nil {
			steps = append(steps, *event.Step)
		} else if event.Outcome != nil {
			outcome = event.Outcome
		}
	}
	if len(steps) > 0 {
		progress(steps)
	}
	// A crash says more than the errors that it causes.
	if _, err := r.livePod(ctx, server, "the replica"); err != nil {
		return nil, err
	}
	if outcome == nil && pod.Status.Phase == corev1.PodSucceeded {
		return nil, crashError{generatorRole, " without a result"}
	}
	return outcome, nil
}
