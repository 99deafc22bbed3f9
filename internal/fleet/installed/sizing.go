package installed

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// DefaultSizing is what the controller does without flags.
var DefaultSizing = sizing.Options{HAMi: true, KAI: true}

// Sizing reads from the controller's flags which words for a size it reads.
func Sizing(ctx context.Context, client kubernetes.Interface) (sizing.Options, error) {
	namespace, err := Namespace(ctx, client.RbacV1())
	if err != nil {
		return sizing.Options{}, err
	}
	controller, err := client.AppsV1().Deployments(namespace).Get(ctx, "kerf-controller", metav1.GetOptions{})
	if err != nil {
		return sizing.Options{}, err
	}
	flag := func(name string) string {
		value, _ := Flag(&controller.Spec.Template.Spec, name)
		return value
	}
	return sizing.Options{
		HAMi: flag("read-hami") != "false", KAI: flag("read-kai") != "false",
		ReplacedSchedulers: strings.FieldsFunc(flag("replaced-schedulers"), func(r rune) bool { return r == ',' }),
	}, nil
}
