package installed

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// DefaultSizing is what the controller does without flags.
var DefaultSizing = sizing.Options{HAMi: true, KAI: true}

// Sizing reads from the controller's flags which words for a size it reads.
func Sizing(ctx context.Context, client kubernetes.Interface) (sizing.Options, error) {
	pod, err := controllerPod(ctx, client)
	if err != nil {
		return sizing.Options{}, err
	}
	hami, _ := Flag(pod, "read-hami")
	kai, _ := Flag(pod, "read-kai")
	return sizing.Options{HAMi: hami != "false", KAI: kai != "false", ReplacedSchedulers: listFlag(pod, "replaced-schedulers")}, nil
}

// TopologyLevels reads from the controller's flags the node labels by which gangs are placed.
// With an error it returns the default ones.
func TopologyLevels(ctx context.Context, client kubernetes.Interface) ([]string, error) {
	pod, err := controllerPod(ctx, client)
	if err != nil {
		return gangs.DefaultLevels, err
	}
	if levels := listFlag(pod, "topology-levels"); len(levels) > 0 {
		return levels, nil
	}
	return gangs.DefaultLevels, nil
}

func controllerPod(ctx context.Context, client kubernetes.Interface) (*corev1.PodSpec, error) {
	release, err := Find(ctx, client.RbacV1())
	if err != nil {
		return nil, err
	}
	controller, err := client.AppsV1().Deployments(release.Namespace).Get(ctx, release.Fullname.Of("controller"), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return &controller.Spec.Template.Spec, nil
}

func listFlag(pod *corev1.PodSpec, name string) []string {
	value, _ := Flag(pod, name)
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
}
