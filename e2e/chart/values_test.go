package chart

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const onOpenShift = "--api-versions=security.openshift.io/v1"

func TestTwoRenderingsAreTheSameAndHoldNoSecret(t *testing.T) {
	t.Parallel()
	first, err := template(t, chartDir, everything.file(t))
	testcheck.Must(t, err)
	second, err := template(t, chartDir, everything.file(t), "--is-upgrade")
	testcheck.Must(t, err)
	if diff := cmp.Diff(first, second); diff != "" {
		t.Error(diff)
	}
	if strings.Contains(first, "caBundle:") {
		t.Error("each apply would set a caBundle")
	}
	for _, object := range parse(t, first) {
		if object.GetKind() == "Secret" && (object.Object["data"] != nil || object.Object["stringData"] != nil) {
			t.Errorf("the Secret %s has data", object.GetName())
		}
	}
	files, err := filepath.Glob(chartDir + "/templates/*")
	testcheck.Must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		testcheck.Must(t, err)
		// Neither of these renders an object.
		if name := filepath.Base(file); name != "NOTES.txt" && name != "upgrade-guard.yaml" && strings.Contains(string(text), `lookup "`) {
			t.Errorf("%s depends on the cluster", name)
		}
	}
}

func TestEveryTemplateFollowsTheOverrides(t *testing.T) {
	t.Parallel()
	overrides := values{
		"fullnameOverride": "gpus", "namespaceOverride": "2026", "commonLabels": map[string]string{"team": "true", "tier": "a"}, "podLabels": map[string]string{"tier": "b"},
	}
	objects := slices.Concat(render(t, everything.with(overrides), onOpenShift), render(t, overrides.with(values{"controller.enabled": false})))
	fixed := []string{"CustomResourceDefinition", "DeviceClass", "ClusterTriggerAuthentication"}
	reference := regexp.MustCompile(`^(name|resourceNames|\w+Name)=kerf(-[-a-z]+)?$|serviceaccount:\w+:kerf`)
	for _, object := range objects {
		name := object.GetKind() + " " + object.GetName()
		if object.GetLabels()["team"] != "true" {
			t.Errorf("%s lacks the common labels", name)
		}
		if namespace, set := object.Object["metadata"].(map[string]any)["namespace"]; set && namespace != "2026" && namespace != "keda" {
			t.Errorf("%s is in the namespace %#v", name, namespace)
		}
		// A group of alerts is no object.
		unstructured.RemoveNestedField(object.Object, "spec", "groups")
		if slices.Contains(fixed, object.GetKind()) {
			continue
		}
		if !strings.HasPrefix(object.GetName(), "gpus") {
			t.Errorf("%s has not been renamed", name)
		}
		mapStrings("", object.Object, func(key, text string) string {
			lease := key == "resourceNames" && (text == "kerf-controller" || text == "kerf-scheduler") && mentions(object.Object, "leases")
			// Helm keeps its own records in the release's namespace.
			helm := name == "ValidatingAdmissionPolicy gpus-uninstall-guard"
			if reference.MatchString(key+"="+text) && !lease || strings.Contains(text, releaseNamespace) && !helm {
				t.Errorf("%s has %s: %s", name, key, text)
			}
			return text
		})
	}
	for name, pod := range podsOf(t, objects) {
		if pod.Labels["team"] != "true" || pod.Labels["tier"] != "b" || pod.Labels["app.kubernetes.io/name"] != "kerf" {
			t.Errorf("the pods of %s have the labels %v", name, pod.Labels)
		}
	}
}

func mentions(tree any, word string) (found bool) {
	mapStrings("", tree, func(_, text string) string {
		found = found || text == word
		return text
	})
	return found
}

func TestLabelsThatKerfGoesByCannotBeReplaced(t *testing.T) {
	t.Parallel()
	for _, file := range []string{
		"podLabels: {app.kubernetes.io/name: x}", "commonLabels: {app.kubernetes.io/component: x}", "commonLabels: {app.kubernetes.io/part-of: x}",
	} {
		if _, err := template(t, chartDir, file); err == nil || !strings.Contains(err.Error(), "Labels has app.kubernetes.io/") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestPeersHaveTheFormOfANetworkPolicys(t *testing.T) {
	t.Parallel()
	for peer, valid := range map[string]bool{
		"{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}, {podSelector: {}, namespaceSelector: {matchExpressions: [{key: a, operator: Exists}]}}": true,
		"{cidr: 10.0.0.1/32}": false, "{ipBlock: {cidr: 10.0.0.1}}": false, "{podSelector: {app: a}}": false, "{ipBlock: {cidr: 10.0.0.1/32}, podSelector: {}}": false,
	} {
		if _, err := template(t, chartDir, "networkPolicy: {enabled: true, apiServerPeers: ["+peer+"]}"); (err == nil) != valid {
			t.Errorf("%s: got %v", peer, err)
		}
	}
}

func TestAsASubchart(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	testcheck.Must(t, os.CopyFS(filepath.Join(parent, "charts", "kerf"), os.DirFS(chartDir)))
	testcheck.Must(t, os.WriteFile(filepath.Join(parent, "Chart.yaml"),
		[]byte(`{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{name: kerf, version: "*", condition: kerf.enabled}]}`), 0o600))
	digest := "sha256:" + strings.Repeat("0", 64)
	manifests, err := template(t, parent, values{
		"global.imageRegistry": "mirror.example.com:5000/gpu", "global.imagePullSecrets": []string{"shared"}, "global.region": 7,
		"kerf.enabled": true, "kerf.scheduler.enabled": true, "kerf.image.digest": digest, "kerf.image.repository": "example.com/team/kerf",
		"kerf.imagePullSecrets": []corev1.LocalObjectReference{{Name: "own"}, {Name: "shared"}},
	}.file(t))
	testcheck.Must(t, err)
	image, pods := "mirror.example.com:5000/gpu/team/kerf:dev@"+digest, podsOf(t, parse(t, manifests))
	for name, pod := range pods {
		if got := pod.Spec; got.Containers[0].Image != image || !slices.Equal(got.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "shared"}, {Name: "own"}}) {
			t.Errorf("%s pulls %s with %v", name, got.Containers[0].Image, got.ImagePullSecrets)
		}
	}
	env := pods["kerf-controller"].Spec.Containers[0].Env
	for name, value := range map[string]string{"KERF_IMAGE": image, "KERF_IMAGE_PULL_POLICY": "IfNotPresent", "KERF_IMAGE_PULL_SECRETS": "shared,own"} {
		if !slices.Contains(env, corev1.EnvVar{Name: name, Value: value}) {
			t.Errorf("the controller lacks %s=%s: %v", name, value, env)
		}
	}
	if manifests, err := template(t, parent, "kerf: {enabled: false}"); err != nil || strings.TrimSpace(manifests) != "" {
		t.Errorf("turned off: %v\n%s", err, manifests)
	}
	if _, err := template(t, chartDir, "enabled: false"); err == nil || !strings.Contains(err.Error(), "condition: kerf.enabled") {
		t.Errorf("turned off without a parent: got %v", err)
	}
}

// A request is a weight against the node's other containers, and Linux hardly runs one with a few millicores among busy ones.
func TestProgramsThatPodsWaitForRequestEnoughCPU(t *testing.T) {
	t.Parallel()
	pods := podsOf(t, render(t, everything, "--set=fullnameOverride=kerf"))
	for name, least := range map[string]int64{"kerf-plugin": 100, "kerf-controller": 100, "kerf-scheduler": 100, "kerf-mps": 25} {
		var requested int64
		for _, container := range pods[name].Spec.Containers {
			requested += container.Resources.Requests.Cpu().MilliValue()
		}
		if requested < least {
			t.Errorf("%s requests %dm of CPU, want at least %dm", name, requested, least)
		}
	}
}
