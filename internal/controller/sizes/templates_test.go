package sizes

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestOnlyTemplatesOutOfUseAreSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "a", Name: name} }
		pod := &corev1.Pod{ObjectMeta: named("pod"), Spec: corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{ResourceClaimTemplateName: new("named")}}}}
		api := fake.NewClientBuilder().WithObjects(pod, &resourceapi.ResourceClaimTemplate{ObjectMeta: named("users")}).Build()
		translator := &Translator{Client: api, Server: api}
		provide := func(name string, requests ...resourceapi.DeviceRequest) error {
			template := &resourceapi.ResourceClaimTemplate{ObjectMeta: named(name)}
			template.Labels, template.Spec.Spec.Devices.Requests = map[string]string{sizing.TemplateLabel: "true"}, requests
			return translator.provide(t.Context(), template)
		}
		for _, name := range []string{"given-again", "named", "unused"} {
			testcheck.Must(t, provide(name))
		}
		time.Sleep(templateLife + time.Second)
		testcheck.Must(t, provide("given-again"))
		testcheck.Must(t, translator.sweep(t.Context()))

		var list resourceapi.ResourceClaimTemplateList
		testcheck.Must(t, api.List(t.Context(), &list))
		var left []string
		for _, template := range list.Items {
			left = append(left, template.Name)
		}
		if got := strings.Join(left, " "); got != "given-again named users" {
			t.Errorf("left are %s", got)
		}
		if provide("named", resourceapi.DeviceRequest{Name: "other"}) == nil {
			t.Error("a template that asks for something else was taken for Kerf's")
		}
	})
}
