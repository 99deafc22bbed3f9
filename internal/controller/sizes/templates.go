package sizes

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

const (
	// usedAnnotation is the time of a template's last pod, to within half of templateLife.
	usedAnnotation = "kerf.dev/last-used"
	// templateLife is far longer than the time between a pod's admission and its creation.
	templateLife = 10 * time.Minute
)

func idleFor(template *resourceapi.ResourceClaimTemplate) time.Duration {
	used, _ := time.Parse(time.RFC3339, template.Annotations[usedAnnotation]) // Any other text counts as long ago.
	return time.Since(used)
}

// provide makes sure that a template exists, and that the next sweep leaves it.
func (t *Translator) provide(ctx context.Context, wanted *resourceapi.ResourceClaimTemplate) error {
	raced := func(err error) bool {
		return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err)
	}
	now := time.Now().UTC().Format(time.RFC3339)
	err := retry.OnError(retry.DefaultRetry, raced, func() error {
		var stored resourceapi.ResourceClaimTemplate
		switch err := t.Server.Get(ctx, client.ObjectKeyFromObject(wanted), &stored); {
		case apierrors.IsNotFound(err):
			metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, usedAnnotation, now)
			return t.Client.Create(ctx, wanted.DeepCopy())
		case err != nil:
			return err
		case !equality.Semantic.DeepEqual(stored.Spec.Spec, wanted.Spec.Spec):
			return errors.New("one of that name asks for something else; delete it")
		case idleFor(&stored) < templateLife/2:
			return nil
		}
		metav1.SetMetaDataAnnotation(&stored.ObjectMeta, usedAnnotation, now)
		return t.Client.Update(ctx, &stored)
	})
	if err != nil {
		return fmt.Errorf("provide the ResourceClaimTemplate %s for the pod's size: %w", wanted.Name, err)
	}
	return nil
}

// Start sweeps on the leader, until ctx ends.
func (t *Translator) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := t.sweep(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot remove unused templates, and will try again")
		}
	}, templateLife)
	return nil
}

// sweep deletes the templates that no pod names, and none has lately been given.
func (t *Translator) sweep(ctx context.Context) error {
	// unused has resource versions, by namespace and name.
	unused := map[string]map[string]string{}
	err := paging.Each(ctx, t.Server, &resourceapi.ResourceClaimTemplateList{}, func(template *resourceapi.ResourceClaimTemplate) error {
		if idleFor(template) > templateLife {
			if unused[template.Namespace] == nil {
				unused[template.Namespace] = map[string]string{}
			}
			unused[template.Namespace][template.Name] = template.ResourceVersion
		}
		return nil
	}, client.HasLabels{sizing.TemplateLabel})
	if err != nil {
		return err
	}
	for namespace, versions := range unused {
		err := paging.Each(ctx, t.Server, &corev1.PodList{}, func(pod *corev1.Pod) error {
			for _, entry := range pod.Spec.ResourceClaims {
				delete(versions, ptr.Deref(entry.ResourceClaimTemplateName, ""))
			}
			return nil
		}, client.InNamespace(namespace))
		if err != nil {
			return err
		}
		for name, version := range versions {
			template := &resourceapi.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
			// A conflict means that a pod has just been given it.
			if err := t.Client.Delete(ctx, template, client.Preconditions{ResourceVersion: &version}); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
				return err
			}
		}
	}
	return nil
}
