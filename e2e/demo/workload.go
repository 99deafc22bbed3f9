package demo

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/image"
)

const (
	nodes       = 4
	gpusPerNode = 4
	namespace   = metav1.NamespaceDefault
)

func fleet() []string {
	return slices.Repeat([]string{fmt.Sprint("H100-80GB:", gpusPerNode)}, nodes)
}

// job is a kind of pod, and the claim that each has.
type job struct {
	name, wants string
	request     resourceapi.ExactDeviceRequest
}

var (
	embed    = partition("embed", "1g.10gb")
	speech   = partition("speech", "2g.20gb")
	chat     = partition("chat", "3g.40gb")
	notebook = share("notebook", "16Gi", 20)
	tune     = whole("tune", 2)
	train    = whole("train", 4)

	jobs     = []*job{embed, speech, chat, notebook, tune, train}
	arrivals = []*job{
		embed, chat, notebook, speech, embed, notebook, embed, chat,
		speech, notebook, embed, embed, chat, notebook, speech, embed,
		tune, train, tune,
	}
)

func partition(name, profile string) *job {
	return &job{name, "a " + profile + " partition", resourceapi.ExactDeviceRequest{DeviceClassName: profile + ".mig.nvidia.com"}}
}

func share(name, memory string, percent int64) *job {
	return &job{name, fmt.Sprintf("a share, %d%% and %s", percent, memory), resourceapi.ExactDeviceRequest{
		DeviceClassName: "shared.gpu.nvidia.com",
		Capacity: &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{
			"memory": resource.MustParse(memory), "compute": *resource.NewQuantity(10*percent, resource.DecimalSI),
		}},
	}}
}

func whole(name string, count int64) *job {
	return &job{name, fmt.Sprint(count, " whole GPUs"), resourceapi.ExactDeviceRequest{DeviceClassName: "gpu.nvidia.com", Count: count}}
}

func (j *job) template() *resourceapi.ResourceClaimTemplate {
	template := &resourceapi.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: j.name}}
	template.Spec.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "gpu", Exactly: &j.request}}
	return template
}

func (j *job) pod(number int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", j.name, number)}, Spec: corev1.PodSpec{
		ResourceClaims: []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &j.name}},
		Containers: []corev1.Container{{
			Name: "main", Image: image.WorkloadName, Command: []string{"sh", "-c", "trap exit TERM; sleep inf & wait"},
			Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "gpu"}}},
		}},
	}}
}

func describeWorkload() string {
	counts := map[*job]int{}
	for _, j := range arrivals {
		counts[j]++
	}
	var text strings.Builder
	for row := range slices.Chunk(jobs, 3) {
		line := "    "
		for _, j := range row {
			line += fmt.Sprintf("%-36s", fmt.Sprintf("%d %s: %s", counts[j], j.name, j.wants))
		}
		fmt.Fprintln(&text, strings.TrimRight(line, " "))
	}
	return text.String()
}
