package mover

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pageSize = 500

// each visits objects with one page in memory at a time, so visit should copy
// what it keeps. The list is only a model, and stays empty.
func each[Object runtime.Object](ctx context.Context, api client.Reader, list client.ObjectList, visit func(Object) error, options ...client.ListOption) error {
	for next := ""; ; {
		page := list.DeepCopyObject().(client.ObjectList)
		if err := api.List(ctx, page, append(options, client.Limit(pageSize), client.Continue(next))...); err != nil {
			return fmt.Errorf("read a %T: %w", list, err)
		}
		err := meta.EachListItem(page, func(object runtime.Object) error { return visit(object.(Object)) })
		if next = page.GetContinue(); err != nil || next == "" {
			return err
		}
	}
}
