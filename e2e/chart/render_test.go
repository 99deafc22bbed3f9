package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	chartDir         = "../../helm/kerf"
	releaseNamespace = "of-the-release"
)

// values are by their paths, such as image.tag.
type values map[string]any

// everything has every optional object rendered.
var everything = values{
	"scheduler.enabled": true, "consolidation.mode": "act", "scaler.enabled": true, "networkPolicy.enabled": true,
	"monitoring.podMonitor.enabled": true, "monitoring.rules.enabled": true,
}

func (v values) with(more values) values {
	all := values{}
	maps.Copy(all, v)
	maps.Copy(all, more)
	return all
}

func (v values) file(t *testing.T) string {
	tree := map[string]any{}
	for path, value := range v {
		keys, group := strings.Split(path, "."), tree
		for _, key := range keys[:len(keys)-1] {
			if group[key] == nil {
				group[key] = map[string]any{}
			}
			group = group[key].(map[string]any)
		}
		group[keys[len(keys)-1]] = value
	}
	text, err := json.Marshal(tree)
	testcheck.Must(t, err)
	return string(text)
}

// template runs helm template on a chart and a file of values.
func template(t *testing.T, chart, file string, flags ...string) (string, error) {
	args := append([]string{"template", "release", chart, "--namespace", releaseNamespace, "--kube-version=1.37.2", "--values=-"}, flags...)
	command := exec.CommandContext(t.Context(), "../../.local/bin/helm", args...)
	var stderr bytes.Buffer
	command.Stdin, command.Stderr, command.Env = strings.NewReader(file), &stderr, []string{"GOGC=400", "HOME=" + t.TempDir()}
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(output), nil
}

func render(t *testing.T, v values, flags ...string) []unstructured.Unstructured {
	t.Helper()
	manifests, err := template(t, chartDir, v.file(t), flags...)
	testcheck.Must(t, err)
	return parse(t, manifests)
}

func parse(t *testing.T, manifests string) (objects []unstructured.Unstructured) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var object map[string]any
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if testcheck.Must(t, err); object != nil {
			objects = append(objects, unstructured.Unstructured{Object: object})
		}
	}
}

var schemaComplaint = regexp.MustCompile(`- at '/([^']+)'`)

// admit tries many values at once. It returns those that the schema admits, and what they render to.
func admit(t *testing.T, base, tried values) (values, []unstructured.Unstructured) {
	t.Helper()
	manifests, err := template(t, chartDir, base.with(tried).file(t))
	if err == nil {
		return tried, parse(t, manifests)
	}
	admitted := maps.Clone(tried)
	for _, match := range schemaComplaint.FindAllStringSubmatch(err.Error(), -1) {
		maps.DeleteFunc(admitted, func(path string, _ any) bool {
			return strings.HasPrefix(match[1]+"/", strings.ReplaceAll(path, ".", "/")+"/")
		})
	}
	if len(admitted) == len(tried) {
		t.Fatalf("%v passed the schema, and then: %v", tried, err)
	}
	return admit(t, base, admitted)
}

// podsOf returns the workloads' pod templates by the workloads' names.
func podsOf(t *testing.T, objects []unstructured.Unstructured) map[string]corev1.PodTemplateSpec {
	t.Helper()
	pods := map[string]corev1.PodTemplateSpec{}
	for _, object := range objects {
		if fields, found, _ := unstructured.NestedMap(object.Object, "spec", "template"); found {
			var pod corev1.PodTemplateSpec
			testcheck.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(fields, &pod, true))
			pods[object.GetName()] = pod
		}
	}
	return pods
}

// mapStrings returns a copy of a tree in which change has replaced each string. The key is that of the nearest field.
func mapStrings(key string, tree any, change func(key, text string) string) any {
	switch node := tree.(type) {
	case string:
		return change(key, node)
	case []any:
		var items []any
		for _, item := range node {
			items = append(items, mapStrings(key, item, change))
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for key, field := range node {
			fields[key] = mapStrings(key, field, change)
		}
		return fields
	}
	return tree
}
