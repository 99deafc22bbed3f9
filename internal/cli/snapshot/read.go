package snapshot

import (
	"context"

	"golang.org/x/sync/errgroup"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

const pageSize = 500

// Read lists a cluster's slices, claims, classes and taint rules.
func Read(ctx context.Context, client kubernetes.Interface, driver string) (*Snapshot, error) {
	var (
		api     = client.ResourceV1()
		encoded []encodedSlice
		objects = Objects{Classes: fleet.Classes{}}
	)
	listSlices := func(ctx context.Context, selector fields.Selector) ([]encodedSlice, error) {
		return listEncoded(ctx, api.RESTClient(), selector)
	}
	group, listing := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		encoded, err = listSlices(listing, fields.Everything())
		return err
	})
	group.Go(func() error {
		return Each(listing, api.ResourceClaims(metav1.NamespaceAll).List, metav1.ListOptions{}, func(claim *resourceapi.ResourceClaim) {
			claim.ManagedFields = nil
			objects.Claims = append(objects.Claims, claim)
		})
	})
	group.Go(func() error {
		return Each(listing, api.DeviceClasses().List, metav1.ListOptions{}, func(class *resourceapi.DeviceClass) { objects.Classes[class.Name] = class })
	})
	group.Go(func() error {
		err := Each(listing, api.DeviceTaintRules().List, metav1.ListOptions{}, func(rule *resourceapi.DeviceTaintRule) {
			objects.Rules = append(objects.Rules, rule.Spec)
		})
		// Kubernetes has them from 1.37.
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	s := assemble(driver, encoded, objects)
	return s, s.awaitPools(ctx, listSlices)
}

// Each visits what a typed client's List returns, through client-go's pager.
func Each[Item, List runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize = pageSize
	return pages.EachListItem(ctx, options, func(object runtime.Object) error {
		visit(object.(Item))
		return nil
	})
}
