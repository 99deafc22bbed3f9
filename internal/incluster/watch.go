package incluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// KerfClient reaches the API group kerf.dev.
func KerfClient(config *rest.Config) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.ContentConfig = "/apis", rest.ContentConfig{
		GroupVersion: &v1alpha1.GroupVersion, ContentType: runtime.ContentTypeJSON, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	return rest.RESTClientFor(config)
}

// Follow shows see each state of one cluster-scoped object, and nil once it is deleted, until ctx ends.
func Follow[T any, Object interface {
	*T
	runtime.Object
}](ctx context.Context, api rest.Interface, resource, name string, see func(Object)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(api, resource, metav1.NamespaceAll, fields.OneTermEqualSelector(metav1.ObjectNameField, name)),
		ObjectType:    Object(new(T)),
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { see(object.(Object)) },
			UpdateFunc: func(_, object any) { see(object.(Object)) },
			DeleteFunc: func(any) { see(nil) },
		},
	})
	informer.RunWithContext(ctx)
}
