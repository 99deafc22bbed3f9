// Package sizing turns a GPU that a pod asks for by size into an ordinary claim.
// The controller's admission webhook does that to each such pod, and kerf explain to a file's.
//
// A size may be in Kerf's words (kerf.go), HAMi's (hami.go) or KAI's (kai.go). Each
// container's becomes one request (claim.go) of a template that is named after its
// content. The limits leave the pod, as no node has them, and stay in an annotation (record.go).
package sizing

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// The names that users see.
const (
	MemoryResource  corev1.ResourceName = "kerf.dev/gpu-memory"
	ComputeResource corev1.ResourceName = "kerf.dev/gpu-compute"
	countResource   corev1.ResourceName = "nvidia.com/gpu"
	// IsolationKey is "required" on a pod or namespace that must get no share.
	IsolationKey = "kerf.dev/isolation"
	// ClaimName is that of the pod's entry in resourceClaims.
	ClaimName = "kerf-gpu"
	// TemplateLabel is "true" on the templates that Translate makes.
	TemplateLabel = "kerf.dev/sized"
)

// Options are the administrator's choices.
type Options struct {
	// HAMi and KAI say whether to read those tools' words.
	HAMi, KAI bool
	// ReplacedSchedulers no longer run, so no pod is left to them.
	ReplacedSchedulers []string
}

// toolSchedulers know no claim that a size becomes.
var toolSchedulers = []string{"hami-scheduler", "kai-scheduler", "runai-scheduler"}

// Cluster is what a translation depends on, beside the pod.
type Cluster struct {
	Options
	Driver string
	// TimeSlicing and MPS say which shares the cluster can have.
	TimeSlicing, MPS bool
	// Models has the least memory in bytes of each productName.
	Models map[string]int64
	// Isolation is the value of the namespace's label IsolationKey.
	Isolation string
	// Counted are extended resources that become claims too, each with its class.
	Counted map[corev1.ResourceName]string
}

// AddModel counts a GPU in Models.
func (c *Cluster) AddModel(productName string, memoryBytes int64) {
	if least, seen := c.Models[productName]; !seen || memoryBytes < least {
		c.Models[productName] = memoryBytes
	}
}

// size is what one container asks for. Without memory or fraction, it is whole GPUs.
type size struct {
	count     int64
	mebibytes int64
	// fraction of the memory, and compute, are in thousandths of a GPU.
	fraction, compute int64
	// limitsCompute needs MPS or a partition. Otherwise compute is only booked.
	limitsCompute bool
	// whole refuses a piece, although it has the memory.
	whole bool
	// resource and class are set for one of Cluster.Counted, which has only a count.
	resource corev1.ResourceName
	class    string
}

// wishes are all that a pod has said about its GPUs.
type wishes struct {
	// sizes are by container.
	sizes               map[string]size
	isolated, partition bool
	oneNUMANode         bool
	// conditions are CEL over a device, with kerf for its attributes.
	conditions []string
	warnings   []string
}

// Translation is what goes with a translated pod.
type Translation struct {
	// Template is nil if the pod asks for nothing by size.
	Template *resourceapi.ResourceClaimTemplate
	Warnings []string
	// Unmet says that no GPU of the cluster is large enough. It is also among the warnings.
	Unmet string
	// Sized is false if the template has only what Cluster.Counted became.
	Sized bool
}

// Translate changes a new pod. One that was translated before, such as a copy, is translated afresh.
func Translate(pod *corev1.Pod, c Cluster) (Translation, error) {
	w := &wishes{sizes: map[string]size{}}
	if err := errors.Join(restore(pod), checkSpelling(pod), w.read(pod, c)); err != nil {
		return Translation{}, err
	}
	if slices.Contains(c.ReplacedSchedulers, pod.Spec.SchedulerName) || len(w.sizes) > 0 && slices.Contains(toolSchedulers, pod.Spec.SchedulerName) {
		pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	}
	sized := len(w.sizes) > 0
	if w.readCounted(pod, c.Counted); len(w.sizes) == 0 {
		return Translation{Warnings: w.warnings}, nil
	}
	if pod.Spec.NodeName != "" {
		return Translation{}, rules.Unscheduled(pod.Spec.NodeName, "this pod")
	}
	if slices.ContainsFunc(pod.Spec.ResourceClaims, IsOurs) {
		return Translation{}, fmt.Errorf("the name %s in resourceClaims is needed for the size that the pod asks for; rename that entry", ClaimName)
	}
	t := Translation{Unmet: w.unmet(c.Models), Sized: sized}
	claim, requestOf, err := w.claim(pod, c)
	if err == nil {
		t.Template, err = templateOf(pod.Namespace, claim)
	}
	if err != nil {
		return Translation{}, err
	}
	if t.Warnings = w.warnings; t.Unmet != "" {
		t.Warnings = append(t.Warnings, t.Unmet)
	}
	return t, w.rewrite(pod, t.Template.Name, requestOf)
}

func (w *wishes) read(pod *corev1.Pod, c Cluster) (err error) {
	for container := range containersOf(pod) {
		if fault := w.readContainer(container, c.Options); fault != nil {
			err = errors.Join(err, fmt.Errorf("container %s: %w", container.Name, fault))
		}
	}
	if c.KAI && err == nil {
		err = w.readKAI(pod)
	}
	if c.HAMi && err == nil {
		err = w.readHAMiAnnotations(pod)
	}
	w.isolated = w.isolated || c.Isolation != "" && c.Isolation != "none"
	for _, value := range []string{pod.Annotations[IsolationKey], pod.Labels[IsolationKey]} {
		switch strings.ToLower(strings.TrimSpace(value)) {
		case "required":
			w.isolated = true
		case "", "none":
		default:
			err = errors.Join(err, fmt.Errorf(`%s is %.64q; write "required" or "none"`, IsolationKey, value))
		}
	}
	return err
}

func (w *wishes) readContainer(container *corev1.Container, options Options) error {
	limits, err := limitsOf(container)
	if err != nil {
		return err
	}
	s, err := w.readKerf(limits)
	if count, counted := limits[countResource]; options.HAMi && counted && count.IsZero() {
		dropHAMiLimits(container)
	} else if options.HAMi && err == nil {
		s, err = w.readHAMi(limits, s)
	}
	if err != nil || s == (size{}) {
		return err
	}
	if s.count, err = countOf(limits); s.count > 0 {
		w.sizes[container.Name] = s
	} else if err == nil {
		err = fmt.Errorf("it has a size, and %s is 0; remove one of them", countResource)
	}
	return err
}

func countOf(limits corev1.ResourceList) (int64, error) {
	if _, stated := limits[countResource]; !stated {
		return 1, nil
	}
	return wholeNumber(limits, countResource, resourceapi.AllocationResultsMaxSize, "a number of pieces")
}

// wholeNumber is 0 for a limit that is not there.
func wholeNumber(limits corev1.ResourceList, name corev1.ResourceName, most int64, meaning string) (int64, error) {
	amount := limits[name]
	if amount.Sign() < 0 || amount.CmpInt64(most) > 0 || amount.CmpInt64(amount.Value()) != 0 {
		return 0, fmt.Errorf("%s is %s; write %s, as a whole number up to %d", name, amount.String(), meaning, most)
	}
	return amount.Value(), nil
}

// unmet names the largest GPU if a size is above it.
func (w *wishes) unmet(models map[string]int64) string {
	var (
		largest string
		most    int64
	)
	for model, bytes := range models {
		if largest == "" || bytes > models[largest] || bytes == models[largest] && model < largest {
			largest = model
		}
	}
	for _, s := range w.sizes {
		most = max(most, s.mebibytes)
	}
	if has := models[largest] / gpu.MiB; largest != "" && most > has {
		return fmt.Sprintf("No GPU has %s of memory. The largest is the %s, with %s: ask for no more, or for several with %s", memory(most), largest, memory(has), countResource)
	}
	return ""
}

func (w *wishes) warn(format string, args ...any) {
	w.warnings = append(w.warnings, fmt.Sprintf(format, args...))
}
