package recommend

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const vLLM = "vLLM"

// fillers take, at their start, a set part of the memory that they find.
var fillers = []struct {
	name string
	// words are looked for in the image's name, the command and the arguments.
	words *regexp.Regexp
	// unless is a variable and the value with which the program takes only what it needs.
	unless [2]string
}{
	{name: vLLM, words: word(`vllm`)},
	{name: "SGLang", words: word(`sglang`)},
	{name: "TGI", words: word(`text-generation-(inference|launcher)`)},
	{name: "TensorRT-LLM", words: word(`trt-?llm|tensorrt[-_]?llm`)},
	{name: "NVIDIA NIM", words: word(`nvcr\.io/nim`)},
	{name: "JAX", words: word(`jax`), unless: [2]string{"XLA_PYTHON_CLIENT_PREALLOCATE", "false"}},
	{name: "TensorFlow", words: word(`tensorflow`), unless: [2]string{"TF_FORCE_GPU_ALLOW_GROWTH", "true"}},
}

func word(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[^a-z])(` + pattern + `)([^a-z]|$)`)
}

// An address is that of another server, of which this program is only a client.
var address = regexp.MustCompile(`\w+://\S+`)

func fillerOf(c *corev1.Container) string {
	text := address.ReplaceAllString(strings.Join(slices.Concat([]string{c.Image}, c.Command, c.Args), " "), "")
	for _, f := range fillers {
		if f.words.MatchString(text) && !slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
			return v.Name == f.unless[0] && strings.EqualFold(v.Value, f.unless[1])
		}) {
			return f.name
		}
	}
	return ""
}

const (
	// Memory is flat if it is nearly always within this part of its peak.
	flatness = 0.95
	// nearlyAll is below the 90% that vLLM takes by default.
	nearlyAll = 0.85
	// JAX takes three quarters, and CUDA a little more.
	jaxLeast, jaxMost = 0.745, 0.79
)

// looksFilled says that for most of the time memory stood still, at a level that a filler would choose.
// On a piece of a GPU, the level that an earlier recommendation leads to does not count.
func looksFilled(w *history.Workload, headroom float64) bool {
	var filled, all float64
	for _, u := range w.Uses {
		level := float64(u.PeakMemoryBytes) / float64(max(1, u.Grant.MemoryBytes))
		high := level >= max(nearlyAll, 1/(1+headroom/2))
		if u.Form == gpu.Whole {
			high = level >= nearlyAll || jaxLeast <= level && level <= jaxMost
		}
		if all += u.Covered.Hours(); high && float64(u.LowMemoryBytes) >= flatness*float64(u.PeakMemoryBytes) {
			filled += u.Covered.Hours()
		}
	}
	return filled > all/2
}
