// Package paging reads long lists from the API server for kerf-controller.
package paging

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Each visits the objects of a list, page by page. Visit should copy what it
// keeps, so that the page can be freed. The list gives only the kind, and stays empty.
func Each[Object runtime.Object](ctx context.Context, api client.Reader, list client.ObjectList, visit func(Object) error, options ...client.ListOption) error {
	pages := pager.New(func(ctx context.Context, next metav1.ListOptions) (runtime.Object, error) {
		page := list.DeepCopyObject().(client.ObjectList)
		if err := api.List(ctx, page, append(options, client.Limit(next.Limit), client.Continue(next.Continue))...); err != nil {
			return nil, fmt.Errorf("read a %T: %w", list, err)
		}
		return page, nil
	})
	// By default it reads ten pages ahead, and pages of pods are large.
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error { return visit(object.(Object)) })
}
