package measure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// runLabel is on everything that a run creates.
	runLabel       = "kerf.dev/measurement"
	planKey        = "plan.json"
	pollInterval   = 500 * time.Millisecond
	removalTimeout = 90 * time.Second
)

// scratch is where a run's objects are: a namespace of its own, or beside the Deployment.
type scratch struct {
	id, namespace string
	// used says that something may have been created.
	used bool
}

func newScratch(source string, sameNamespace bool) *scratch {
	id := "kerf-measure-" + rand.String(8)
	if sameNamespace {
		return &scratch{id: id, namespace: source}
	}
	return &scratch{id: id, namespace: id}
}

func (s *scratch) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: s.namespace, Labels: map[string]string{runLabel: s.id}}
}

func (s *scratch) everything() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: runLabel + "=" + s.id}
}

func (r *run) removalCommand() string {
	if r.SameNamespace {
		return fmt.Sprintf("kubectl delete pods,resourceclaimtemplates,secrets -n %s -l %s", r.scratch.namespace, r.scratch.everything().LabelSelector)
	}
	return "kubectl delete namespace " + r.scratch.namespace
}

// create is not cut short by an interrupt, or the object could appear after the clean-up.
func create[T any](ctx context.Context, send func(context.Context, T, metav1.CreateOptions) (T, error), object T) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	_, err := send(ctx, object, metav1.CreateOptions{})
	return err
}

func (r *run) createScratch(ctx context.Context, n needs) error {
	core, s := r.client.CoreV1(), r.scratch
	plan, err := json.Marshal(r.Plan)
	if err != nil {
		return err
	}
	if !r.SameNamespace {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.id, Labels: s.meta("").Labels}}
		maps.Copy(namespace.Labels, n.labels)
		err := create(ctx, core.Namespaces().Create, namespace)
		if s.used = !apierrors.IsForbidden(err); err != nil {
			return orSameNamespace(err)
		}
		// No pod is admitted before the account exists, and Kubernetes adds it only a moment later.
		account := &corev1.ServiceAccount{ObjectMeta: s.meta(defaultAccount)}
		if err := create(ctx, core.ServiceAccounts(s.namespace).Create, account); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		r.pullSecrets = n.pullSecrets
	}
	for _, c := range n.configMaps {
		if err := create(ctx, core.ConfigMaps(s.namespace).Create, &corev1.ConfigMap{ObjectMeta: s.meta(c.Name), Data: c.Data, BinaryData: c.BinaryData}); err != nil {
			return err
		}
	}
	for _, secret := range n.secrets {
		if err := create(ctx, core.Secrets(s.namespace).Create, &corev1.Secret{ObjectMeta: s.meta(secret.Name), Type: secret.Type, Data: secret.Data}); err != nil {
			return err
		}
	}
	// The plan is a Secret because a header may hold a key.
	err = create(ctx, core.Secrets(s.namespace).Create, &corev1.Secret{ObjectMeta: s.meta(s.id), Data: map[string][]byte{planKey: plan}})
	if s.used = s.used || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err); err == nil {
		r.Observer.Note(fmt.Sprintf("Measuring on %s, in the namespace %s.", r.board.product, s.namespace))
	}
	return err
}

// removePods returns when the GPU is free.
func (r *run) removePods(ctx context.Context) error {
	pods := r.client.CoreV1().Pods(r.scratch.namespace)
	return persist(ctx, "the last pods have not ended", func(ctx context.Context) (bool, error) {
		list, err := pods.List(ctx, r.scratch.everything())
		if err != nil {
			return false, err
		}
		for _, pod := range list.Items {
			if pod.DeletionTimestamp == nil {
				err = errors.Join(err, ignoreAbsence(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})))
			}
		}
		return len(list.Items) == 0, err
	})
}

func (r *run) removeScratch(ctx context.Context) error {
	if !r.scratch.used {
		return nil
	}
	if ctx.Err() != nil {
		r.Observer.Note("Cleaning up, as with: " + r.removalCommand())
	}
	remove := r.removeNamespace
	if r.SameNamespace {
		remove = r.removeObjects
	}
	if err := remove(context.WithoutCancel(ctx)); err != nil {
		// After an interrupt, no error is printed.
		r.Observer.Note("The clean-up failed. Finish it with: " + r.removalCommand())
		return fmt.Errorf("clean up: %w", err)
	}
	return nil
}

func (r *run) removeNamespace(ctx context.Context) error {
	namespaces, asked := r.client.CoreV1().Namespaces(), false
	err := persist(ctx, "the namespace was not deleted", func(ctx context.Context) (_ bool, err error) {
		if asked {
			_, err = namespaces.Get(ctx, r.scratch.namespace, metav1.GetOptions{})
		} else {
			// Kubernetes starts on a deleted namespace's pods only after some seconds.
			_ = r.client.CoreV1().Pods(r.scratch.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, r.scratch.everything())
			err = namespaces.Delete(ctx, r.scratch.namespace, metav1.DeleteOptions{})
			asked = err == nil
		}
		return apierrors.IsNotFound(err), ignoreAbsence(err)
	})
	if err != nil && asked {
		// Any broken API of the cluster holds up every namespace, and asking again would not help.
		r.Observer.Note("Warning: the namespace is still terminating. See why with: kubectl describe namespace " + r.scratch.namespace)
		return nil
	}
	return err
}

func (r *run) removeObjects(ctx context.Context) error {
	s := r.scratch
	return errors.Join(r.removePods(ctx), persist(ctx, "the Secret and the claim templates were not deleted", func(ctx context.Context) (bool, error) {
		err := ignoreAbsence(r.client.CoreV1().Secrets(s.namespace).Delete(ctx, s.id, metav1.DeleteOptions{}))
		for _, name := range r.claimTemplates {
			err = errors.Join(err, ignoreAbsence(r.client.ResourceV1().ResourceClaimTemplates(s.namespace).Delete(ctx, name, metav1.DeleteOptions{})))
		}
		return true, err
	}))
}

func ignoreAbsence(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// persist tries through any error but a refusal, until removalTimeout.
func persist(ctx context.Context, unfinished string, try func(context.Context) (bool, error)) error {
	last := fmt.Errorf("%s after %v", unfinished, removalTimeout)
	err := wait.PollUntilContextTimeout(ctx, pollInterval, removalTimeout, true, func(ctx context.Context) (bool, error) {
		done, err := try(ctx)
		if apierrors.IsForbidden(err) {
			return false, err
		}
		if err != nil && ctx.Err() == nil {
			last = err
		}
		return done && err == nil, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return last
	}
	return err
}
