package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

func controllerWritesOnlyItsSecretAndBundle(e *env) {
	account, err := e.Account(e.ctx(), cluster.ControllerDeployment)
	e.must(err)
	client, dryRun := kubernetes.NewForConfigOrDie(account), []string{metav1.DryRunAll}
	secrets := client.CoreV1().Secrets(cluster.Namespace)
	_, listed := secrets.List(e.ctx(), metav1.ListOptions{})
	_, read := secrets.Get(e.ctx(), "sh.helm.release.v1.kerf.v1", metav1.GetOptions{})
	_, created := secrets.Create(e.ctx(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}, metav1.CreateOptions{DryRun: dryRun})
	refusals := []error{listed, read, created}
	configs := client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	for _, change := range []func(*admissionv1.MutatingWebhook){
		func(w *admissionv1.MutatingWebhook) { w.Rules[0].Resources = []string{"secrets"} },
		func(w *admissionv1.MutatingWebhook) { w.MatchConditions = nil },
		func(w *admissionv1.MutatingWebhook) { w.ClientConfig.Service.Name = "other" },
	} {
		config, err := configs.Get(e.ctx(), "kerf", metav1.GetOptions{})
		e.must(err)
		change(&config.Webhooks[0])
		_, err = configs.Update(e.ctx(), config, metav1.UpdateOptions{DryRun: dryRun})
		refusals = append(refusals, err)
	}
	for i, err := range refusals {
		if !apierrors.IsForbidden(err) {
			e.t.Errorf("request %d: got %v", i, err)
		}
	}

	// As a rollback to a chart that made its own certificates does.
	_, err = e.Feed(e.ctx(), `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: kerf},
  webhooks: [{name: gpu-sizes-need-kerf-controller.admission.kerf.dev, clientConfig: {caBundle: b2xk}}]}`, "apply", "--server-side", "--field-manager=rollback", "--dry-run=server")
	e.must(err)
}

// tryPolicy creates a sound one in a dry run, which fails unless the webhook answers.
func (e *env) tryPolicy() error {
	const sound = `{"apiVersion": "kerf.dev/v1alpha1", "kind": "GPUPolicy", "metadata": {"name": "probe"}, "spec": {"shares": 2}}`
	return e.Client.Discovery().RESTClient().Post().AbsPath("/apis/kerf.dev/v1alpha1/gpupolicies").Param("dryRun", metav1.DryRunAll).Body([]byte(sound)).Do(e.ctx()).Error()
}

// certificatesRotateWithNoOutage takes a controller with two replicas.
func certificatesRotateWithNoOutage(e *env) {
	e.kubectl("patch", "deployment", cluster.ControllerDeployment, "--namespace", cluster.Namespace, "--type=json", "--field-manager=helm",
		`--patch=[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--certificate-lifetime=30s"}]`)
	e.must(e.AwaitController(e.ctx()))
	e.eventually(func() error {
		if pods := e.kubectl("get", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=controller", "--output=name"); len(strings.Fields(pods)) != 2 {
			return fmt.Errorf("the controller's pods are %s", pods)
		}
		return nil
	})
	var first []byte
	bundles, requests := sets.New[string](), 0
	for start := time.Now(); ; requests++ {
		e.must(e.tryPolicy())
		config, err := e.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(e.ctx(), "kerf", metav1.GetOptions{})
		e.must(err)
		bundle := config.Webhooks[0].ClientConfig.CABundle
		if bundles.Insert(string(bundle)); first == nil {
			first = bundle
		}
		// The newest authority comes last.
		if !bytes.Contains(bundle, first[bytes.LastIndex(first, []byte("-----BEGIN")):]) {
			break
		}
		if time.Since(start) > *patience {
			e.t.Fatalf("after %d bundles, one of the first authorities is still trusted", len(bundles))
		}
		time.Sleep(50 * time.Millisecond)
	}
	e.t.Logf("%d requests passed under %d bundles", requests, len(bundles))
}
