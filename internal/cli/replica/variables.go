package replica

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The variables that tell a server its shape. Its args can name them, as in $(KERF_BATCH).
const (
	BatchVariable     = "KERF_BATCH"
	ProcessesVariable = "KERF_PROCESSES"
)

// setVariable gives a value to the server, and to each other container that names the variable.
func setVariable(pod *corev1.PodSpec, server *corev1.Container, variable string, value int) {
	if value == 0 {
		return
	}
	for _, list := range [][]corev1.Container{pod.Containers, pod.InitContainers} {
		for i := range list {
			if c := &list[i]; c == server || mentions(*c, variable) {
				others := slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == variable })
				// A variable can name only those before it.
				c.Env = slices.Insert(others, 0, corev1.EnvVar{Name: variable, Value: strconv.Itoa(value)})
			}
		}
	}
}

// OwnValue is what a pod gives a variable: 1 if it has none, and 0 if that is no
// count, differs between containers, or cannot be told from the pod.
func OwnValue(pod *corev1.PodSpec, variable string) int {
	var values []int
	unknown := false
	for _, c := range slices.Concat(pod.Containers, pod.InitContainers) {
		if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == variable }); i >= 0 {
			value, _ := strconv.Atoi(c.Env[i].Value)
			values = append(values, max(0, value))
			continue
		}
		// A shell or a program that reads it may have a default, or get it from the image.
		readsItself := names(strings.ReplaceAll(textOf(c), "$("+variable+")", " "), variable)
		unknown = unknown || readsItself || len(c.EnvFrom) > 0 && Mentions(pod, variable)
	}
	switch {
	case len(slices.Compact(values)) == 1:
		return values[0]
	case len(values) > 0 || unknown:
		return 0
	}
	return 1
}

// Mentions says whether a pod's commands or environment name a variable.
func Mentions(pod *corev1.PodSpec, variable string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Containers, pod.InitContainers), func(c corev1.Container) bool { return mentions(c, variable) })
}

func mentions(c corev1.Container, variable string) bool { return names(textOf(c), variable) }

var identifier = regexp.MustCompile(`\w+`)

func names(text, variable string) bool {
	return slices.Contains(identifier.FindAllString(text, -1), variable)
}

// textOf joins all in which a container can name a variable.
func textOf(c corev1.Container) string {
	words := slices.Concat(c.Command, c.Args)
	for _, v := range c.Env {
		words = append(words, v.Name, v.Value)
	}
	return strings.Join(words, " ")
}
