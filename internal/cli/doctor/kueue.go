package doctor

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"
)

// Kueue's manifests and its chart both put its configuration here by default.
const (
	kueueNamespace = "kueue-system"
	kueueConfigMap = "kueue-manager-config"
	// retiredKueueGate is unknown to Kueue 0.19, which exits on a gate that it does not know.
	retiredKueueGate = "DynamicResourceAllocation"
)

// readKueueGates asks for the ConfigMap only in a cluster that serves Kueue's API, which anybody may learn.
func readKueueGates(ctx context.Context, client kubernetes.Interface) (map[string]bool, error) {
	if err := client.CoreV1().RESTClient().Get().AbsPath("/apis/kueue.x-k8s.io").Do(ctx).Error(); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("look for Kueue's API: %w", err)
	}
	configMap, err := client.CoreV1().ConfigMaps(kueueNamespace).Get(ctx, kueueConfigMap, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var config struct {
		FeatureGates map[string]bool `json:"featureGates"`
	}
	if err := yaml.Unmarshal([]byte(configMap.Data["controller_manager_config.yaml"]), &config); err != nil {
		return nil, fmt.Errorf("read the ConfigMap %s/%s: %w", kueueNamespace, kueueConfigMap, err)
	}
	return config.FeatureGates, nil
}

func (c *cluster) judgeKueue(check *Check) {
	if apierrors.IsNotFound(c.kueueGates.err) {
		check.add(Finding{
			Severity: Note, Reason: "KueueConfigNotFound", Seen: "Kueue's configuration is not in " + kueueNamespace + "/" + kueueConfigMap + ", so it was not read",
			Remedy: "compare it with deployments/queues/kueue-config.yaml",
		})
	} else if _, set := c.kueueGates.value[retiredKueueGate]; check.couldRead(c.kueueGates.err) && set {
		check.add(Finding{
			Severity: Warning, Reason: "KueueGateRetired", Seen: "Kueue's configuration has the gate " + retiredKueueGate + ", with which Kueue 0.19 does not start",
			Remedy: "for 0.19, take it out and merge in deployments/queues/kueue-config.yaml", Command: "kubectl -n " + kueueNamespace + " edit configmap " + kueueConfigMap,
		})
	}
}
