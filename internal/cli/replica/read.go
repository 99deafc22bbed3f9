package replica

import (
	"encoding/json"
	"fmt"
	"io"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kerf-gpu/kerf/internal/cli/manifest"
)

// ReadDeployments returns those of a file, or of stdin if the path is -. It passes over other kinds.
func ReadDeployments(path string, stdin io.Reader) ([]*appsv1.Deployment, error) {
	name := manifest.NameOf(path)
	var objects manifest.Objects
	if err := objects.ReadFile(path, stdin, manifest.Written, ""); err != nil {
		return nil, err
	}
	var deployments []*appsv1.Deployment
	for _, document := range objects.Documents {
		if document.GroupVersionKind != appsv1.SchemeGroupVersion.WithKind("Deployment") {
			continue
		}
		d := &appsv1.Deployment{}
		if err := json.Unmarshal(document.JSON, d); err != nil {
			return nil, fmt.Errorf("%s, Deployment %s: %w", name, document.Name, err)
		}
		deployments = append(deployments, d)
	}
	if len(deployments) == 0 {
		return nil, fmt.Errorf("%s has no Deployment of apps/v1; save one with kubectl get deployment NAME -o yaml", name)
	}
	return deployments, nil
}
