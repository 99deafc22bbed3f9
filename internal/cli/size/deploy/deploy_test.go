package deploy

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/replica"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/controller/policy"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func originals(t *testing.T, names ...string) []*appsv1.Deployment {
	t.Helper()
	var text strings.Builder
	for _, name := range names {
		fmt.Fprintf(&text, "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}, spec: {containers: [{name: main}]}}}}\n", name)
	}
	deployments, err := replica.ReadDeployments("-", strings.NewReader(text.String()))
	testcheck.Must(t, err)
	return deployments
}

func randomPlan(t *testing.T, random *rand.Rand, model gpu.Model) *size.Plan {
	var rows []measurements.Row
	var needs []size.Need
	for _, name := range []string{"a", "b", "c"} {
		needs = append(needs, size.Need{Name: name, Rate: 1 + 2000*random.Float64(), LatencyMS: 1})
		profiles := model.GPU().Profiles
		if name == "c" && random.IntN(2) == 0 {
			rows = append(rows, measurements.Row{Service: name, Size: measurements.Whole, Batch: 1, Processes: 1, Rate: 700})
			continue
		}
		for _, i := range random.Perm(len(profiles))[:2] {
			rows = append(rows, measurements.Row{Service: name, Size: measurements.Size(profiles[i].Name), Batch: 1, Processes: 1, Rate: float64(profiles[i].ComputeSlices) * (50 + 50*random.Float64())})
		}
	}
	measured, err := size.NewMeasured(model, rows)
	testcheck.Must(t, err)
	plan, err := measured.Plan(t.Context(), needs, 0, size.Weighted, func(int) {})
	testcheck.Must(t, err)
	return plan
}

// The controller's and the plugin's own code say what the printed policies make nodes offer.
func TestThePoliciesOfferOnePlaceForEachReplicaOnThePlansGPUs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 19))
	for _, model := range gpu.Models() {
		board := model.GPU()
		if len(board.Profiles) == 0 {
			continue
		}
		for _, perNode := range []int{1, 3, 8} {
			plan, options := randomPlan(t, random, model), Options{Name: "web", Driver: gpu.DefaultDriver, GPUsPerNode: perNode, FixedLayout: true}
			var output Output
			output.AddPolicies(plan, options)
			var policies []v1alpha1.GPUPolicy
			for _, object := range output.Objects {
				policies = append(policies, *object.(*v1alpha1.GPUPolicy))
				if faults := policy.Validate(object.(*v1alpha1.GPUPolicy)); len(faults) > 0 {
					t.Error(faults)
				}
			}
			set := policy.Compile(gpu.DefaultDriver, policies)
			offered, used := map[string]int{}, 0
			for number := range len(output.Notes) + 1 {
				node := policy.Node{Labels: map[string]string{NodeLabel: fmt.Sprint("web-", number+1)}}
				for board.Index = range perNode {
					whole := (&supply.Offering{GPU: &board}).Whole()
					node.GPUs = append(node.GPUs, v1alpha1.GPUStatus{Attributes: whole.Attributes})
				}
				for _, governed := range set.Plan(t.Context(), node) {
					if !governed.FixedLayout {
						continue
					}
					used++
					offering := supply.Offering{GPU: &board, MIGEnabled: len(governed.KeepReady) > 0, Policy: supply.PolicyOf(governed.GPUSettings)}
					offering.Policy.Ready = board.Arrange(supply.ReadyProfiles(governed.GPUSettings, &board), nil)
					for _, device := range offering.Available() {
						if device.Form != gpu.Monitor {
							offered[cmp.Or(device.Partition.Profile, string(device.Form))]++
						}
					}
				}
			}
			wanted := map[string]int{}
			for _, service := range plan.Services {
				for _, replicas := range service.Replicas {
					wanted[string(replicas.Size)] += replicas.Count
				}
			}
			if diff := gocmp.Diff(wanted, offered); diff != "" || used != plan.GPUs {
				t.Errorf("%s, %d a node: %d of %d GPUs have a layout, and offer:\n%s", model.Name, perNode, used, plan.GPUs, diff)
			}
		}
	}
}

var mixedPlan = &size.Plan{Board: "A30", GPUs: 3, Layouts: []size.Layout{{Count: 2, Whole: "Chat Bot"}, {Count: 1, Partitions: []size.Partition{{Profile: "1g.6gb+me"}}}}, Services: []size.Service{
	{Need: size.Need{Name: "idle"}},
	{Need: size.Need{Name: "Chat Bot"}, ProvidedRate: 100, Replicas: []size.Replicas{{Size: measurements.Whole, Batch: 8, Processes: 1, Count: 2, Rate: 45}, {Size: "1g.6gb+me", Batch: 1, Processes: 1, Count: 1, Rate: 10}}},
}}

func TestEachSizeGetsADeployment(t *testing.T) {
	var output Output
	testcheck.Must(t, output.AddDeployments(mixedPlan, originals(t, "other", "chat-bot"), Options{Name: "web", FixedLayout: true}))
	list, err := output.List()
	testcheck.Must(t, err)
	var printed bytes.Buffer
	testcheck.Must(t, PrintDocuments(&printed, list))
	deployments, err := replica.ReadDeployments("-", &printed)
	testcheck.Must(t, err)

	var got []string
	for i, d := range deployments {
		template := output.Objects[2*i].(*resourceapi.ResourceClaimTemplate)
		if *d.Spec.Template.Spec.ResourceClaims[0].ResourceClaimTemplateName != template.Name || len(validation.IsDNS1123Label(d.Name)) > 0 || template.Labels[PlanLabel] != "web" {
			t.Errorf("%s does not go with %+v", d.Name, template.ObjectMeta)
		}
		request := template.Spec.Spec.Devices.Requests[0].Exactly
		fixed := slices.ContainsFunc(request.Selectors, func(s resourceapi.DeviceSelector) bool { return strings.Contains(s.CEL.Expression, "fixedLayout") })
		got = append(got, fmt.Sprintln(d.Name, *d.Spec.Replicas, metav1.FormatLabelSelector(d.Spec.Selector), d.Spec.Template.Labels, request.DeviceClassName, fixed, d.Spec.Strategy.RollingUpdate != nil))
	}
	want := []string{
		"chat-bot-gpu 2 app=x,kerf.dev/shape=gpu map[app:x kerf.dev/shape:gpu] gpu.nvidia.com true true\n",
		"chat-bot-1g-6gb-with-me 1 app=x,kerf.dev/shape=1g-6gb-with-me map[app:x kerf.dev/shape:1g-6gb-with-me] mig.nvidia.com true true\n",
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if notes := strings.Join(output.Notes, "\n"); !strings.Contains(notes, "KERF_BATCH to 8 for chat-bot") || strings.Contains(notes, "KERF_PROCESSES") ||
		!strings.Contains(notes, "90.0% to kerf.dev/shape=gpu, 10.0% to kerf.dev/shape=1g-6gb-with-me") {
		t.Errorf("the notes are:\n%s", notes)
	}
}

func TestWhatWasNotMeasuredStaysAsTheDeploymentHasIt(t *testing.T) {
	plan := &size.Plan{Services: []size.Service{{Need: size.Need{Name: "chat"}, Replicas: []size.Replicas{{Size: "1g.10gb", Count: 1}}}}}
	batch, processes := corev1.EnvVar{Name: replica.BatchVariable, Value: "4"}, corev1.EnvVar{Name: replica.ProcessesVariable, Value: "2"}
	fromConfig := corev1.EnvVar{Name: replica.BatchVariable, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{Key: "batch"}}}
	args := []string{"--batch=$(KERF_BATCH)"}
	for name, c := range map[string]struct {
		own      corev1.Container
		want     []corev1.EnvVar
		underMPS bool
	}{
		"numbers":           {corev1.Container{Env: []corev1.EnvVar{batch, processes}}, []corev1.EnvVar{batch, processes}, true},
		"a ConfigMap's key": {corev1.Container{Env: []corev1.EnvVar{fromConfig}}, []corev1.EnvVar{fromConfig}, false},
		"a whole ConfigMap": {corev1.Container{Args: args, EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{}}}}, nil, false},
		"only a reference":  {corev1.Container{Args: args}, []corev1.EnvVar{{Name: replica.BatchVariable, Value: "1"}}, false},
		"a shell's default": {corev1.Container{Args: []string{"serve -b ${KERF_BATCH:-64}"}}, nil, false},
		"a longer name":     {corev1.Container{Args: []string{"$(KERF_BATCH_MAX)"}}, nil, false},
		"nothing":           {corev1.Container{}, nil, false},
	} {
		var output Output
		deployments := originals(t, "chat")
		server := &deployments[0].Spec.Template.Spec.Containers[0]
		server.Args, server.Env, server.EnvFrom = c.own.Args, c.own.Env, c.own.EnvFrom
		testcheck.Must(t, output.AddDeployments(plan, deployments, Options{}))
		underMPS := len(output.Objects[0].(*resourceapi.ResourceClaimTemplate).Spec.Spec.Devices.Config) > 0
		if diff := gocmp.Diff(c.want, output.Objects[1].(*appsv1.Deployment).Spec.Template.Spec.Containers[0].Env); diff != "" || underMPS != c.underMPS {
			t.Errorf("with %s, MPS is %t, and the environment:\n%s", name, underMPS, diff)
		}
	}
}

func TestRulesThatKeepPodsApartAreNoted(t *testing.T) {
	spread := func(action corev1.UnsatisfiableConstraintAction) func(*corev1.PodSpec) {
		return func(pod *corev1.PodSpec) {
			pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: action}}
		}
	}
	for name, c := range map[string]struct {
		add   func(*corev1.PodSpec)
		noted bool
	}{
		"anti-affinity": {func(pod *corev1.PodSpec) {
			pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{}}}}
		}, true},
		"a host port":       {func(pod *corev1.PodSpec) { pod.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }, true},
		"a required spread": {spread(corev1.DoNotSchedule), true},
		"a wished spread":   {spread(corev1.ScheduleAnyway), false},
	} {
		var output Output
		deployments := originals(t, "chat-bot")
		c.add(&deployments[0].Spec.Template.Spec)
		testcheck.Must(t, output.AddDeployments(mixedPlan, deployments, Options{}))
		if noted := strings.Contains(strings.Join(output.Notes, "\n"), "pods of chat-bot on one node"); noted != c.noted {
			t.Errorf("with %s, the notes are %q", name, output.Notes)
		}
	}
}

func TestAServiceNeedsExactlyOneDeployment(t *testing.T) {
	for want, names := range map[string][]string{"no Deployment is named": {"chat"}, "2 Deployments are named": {"chat-bot", "chatbot"}} {
		if err := new(Output).AddDeployments(mixedPlan, originals(t, names...), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", names, err, want)
		}
	}
}
