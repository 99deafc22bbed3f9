// Package podgroups reads what a gang's PodGroup declares, for the parts of the controller that serve waiting gangs.
package podgroups

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

// Read returns nil if there is no such PodGroup, or no such API. The reader must not be a cache.
func Read(ctx context.Context, server client.Reader, key gangs.Key) (*gangs.Declaration, error) {
	resource, declared := key.Kind.PodGroups()
	if !declared {
		return nil, nil
	}
	var group unstructured.Unstructured
	group.SetGroupVersionKind(resource.GroupVersion().WithKind("PodGroup"))
	switch err := server.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, &group); {
	case meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, client.IgnoreNotFound(err)
	}
	return gangs.Decode(key.Kind, &group)
}
