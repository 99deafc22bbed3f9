package snapshot

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// GetKerf reads one of Kerf's own objects, or a list of them, by the path below the API group.
func GetKerf(ctx context.Context, client kubernetes.Interface, into runtime.Object, path ...string) error {
	result := client.Discovery().RESTClient().Get().AbsPath("/apis", v1alpha1.GroupVersion.String()).Suffix(path...).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	body, err := result.Raw()
	if err != nil {
		return result.Error()
	}
	return json.Unmarshal(body, into)
}
