package quotas

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	// admissionLife is the API server's limit on a request. An allocation that is not written by then never will be.
	admissionLife = time.Minute
	// recount is the pause before looking again at admissions that are still open, at pods to wake, or at a guess.
	recount = 10 * time.Second
)

// census is one pass over the caches.
type census struct {
	// quotasOf is by namespace, and accounts by quota.
	quotasOf map[string]quota.Set
	accounts map[string]*account
	// versions are those of the claims that were counted.
	versions map[types.UID]string
	products sets.Set[string]
	// waiting are those of the unscheduled pods that a quota has refused.
	unscheduled []corev1.Pod
	waiting     []*corev1.Pod
	// generations is a sum, which changes with any quota's spec.
	generations int64
	// guessed says that a device was sized from a pool that is half written.
	guessed bool
}

type account struct {
	used                quota.Usage
	namespaces, waiting int32
}

// Reconcile counts for all quotas.
func (a *Accounts) Reconcile(ctx context.Context, _ reconcile.Request) (result reconcile.Result, err error) {
	var (
		quotas     v1alpha1.GPUQuotaList
		namespaces = metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}}
	)
	if err := errors.Join(a.client.List(ctx, &quotas), a.client.List(ctx, &namespaces, client.UnsafeDisableDeepCopy)); err != nil {
		return result, err
	}
	c, err := a.takeCensus(ctx, quota.Compile(quotas.Items), namespaces.Items)
	if err != nil {
		return result, err
	}
	for i := range quotas.Items {
		q := &quotas.Items[i]
		if counted := q.Generation; a.settle(ctx, q, c) {
			err = errors.Join(err, a.change(ctx, q.Name, func(newest *v1alpha1.GPUQuota) (bool, error) {
				// Another spec may select other namespaces. Its watch event starts another pass.
				return newest.UID == q.UID && newest.Generation == counted && a.settle(ctx, newest, c), nil
			}))
		}
		if len(q.Status.Admitted) > 0 {
			result.RequeueAfter = recount
		}
	}
	export(quotas.Items, c.quotasOf)
	// A namespace's allocations wait for its label, which must therefore follow its count.
	if err != nil {
		return reconcile.Result{}, err
	}
	again, err := a.waker.wake(ctx, a.client, c)
	if again || c.guessed {
		result.RequeueAfter = recount
	}
	if err := errors.Join(err, a.label(ctx, namespaces.Items, c), a.freeLeftovers(ctx, c.waiting)); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

func (a *Accounts) takeCensus(ctx context.Context, quotas quota.Set, namespaces []metav1.PartialObjectMetadata) (*census, error) {
	c := &census{quotasOf: map[string]quota.Set{}, accounts: map[string]*account{}, versions: map[types.UID]string{}, products: sets.New[string]()}
	if len(quotas) == 0 {
		return c, nil
	}
	var (
		claims resourceapi.ResourceClaimList
		pods   corev1.PodList
		nodes  v1alpha1.GPUNodeList
	)
	for _, list := range []client.ObjectList{&claims, &pods, &nodes} {
		if err := a.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	for _, q := range quotas {
		c.accounts[q.Name], c.generations = &account{used: quota.Usage{}}, c.generations+q.Generation
	}
	c.unscheduled = pods.Items
	held := map[string]quota.Usage{}
	for _, namespace := range namespaces {
		if selecting := quotas.Selecting(namespace.Labels); len(selecting) > 0 {
			c.quotasOf[namespace.Name], held[namespace.Name] = selecting, quota.Usage{}
		}
	}
	for i := range claims.Items {
		if claim := &claims.Items[i]; held[claim.Namespace] != nil {
			c.versions[claim.UID] = claim.ResourceVersion
			if err := a.charge(ctx, claim, held[claim.Namespace]); errors.Is(err, errRewriting) {
				c.guessed = true
			} else if err != nil {
				return nil, err
			}
		}
	}
	for namespace, selecting := range c.quotasOf {
		for _, q := range selecting {
			c.accounts[q.Name].namespaces++
			c.accounts[q.Name].used.Join(held[namespace])
		}
	}
	for i := range pods.Items {
		if refusing := c.accounts[quota.Refusing(podstate.Condition(&pods.Items[i], corev1.PodScheduled).Message)]; refusing != nil {
			refusing.waiting, c.waiting = refusing.waiting+1, append(c.waiting, &pods.Items[i])
		}
	}
	for _, node := range nodes.Items {
		for _, g := range node.Status.GPUs {
			c.products.Insert(g.ProductName())
		}
	}
	return c, nil
}

// settle enters a census into a quota's status, and says whether that changed it.
func (a *Accounts) settle(ctx context.Context, q *v1alpha1.GPUQuota, c *census) bool {
	before, status, counted := q.Status.DeepCopy(), &q.Status, c.accounts[q.Name]
	status.ObservedGeneration, status.Namespaces, status.Waiting = q.Generation, counted.namespaces, counted.waiting
	status.Models, status.Used = counted.used.List(), quota.Rounded(counted.used.Total())
	status.Borrowed = quota.Rounded(quota.Borrowed(q.Spec, counted.used.Total()))
	status.Admitted = slices.DeleteFunc(status.Admitted, func(entry v1alpha1.AdmittedClaim) bool { return a.isDecided(ctx, entry, c) })
	meta.SetStatusCondition(&status.Conditions, validity(q, sets.List(c.products)))
	return !equality.Semantic.DeepEqual(before, status)
}

// isDecided says that the census shows what came of an admission. An allocation can
// be written only over the version that was admitted, so any later one shows it.
func (a *Accounts) isDecided(ctx context.Context, entry v1alpha1.AdmittedClaim, c *census) bool {
	version, counted := c.versions[entry.UID]
	if order, err := resourceversion.CompareResourceVersion(version, entry.ResourceVersion); counted && err == nil && order > 0 {
		return true
	}
	old := time.Since(entry.At.Time) > admissionLife
	if counted && !old {
		return false
	}
	// The cache may lag, by any time.
	var claim resourceapi.ResourceClaim
	if err := a.server.Get(ctx, client.ObjectKey{Namespace: entry.Namespace, Name: entry.Name}, &claim); client.IgnoreNotFound(err) != nil {
		return false
	}
	return claim.UID != entry.UID || old && (claim.Status.Allocation == nil || c.quotasOf[entry.Namespace] == nil)
}

func validity(q *v1alpha1.GPUQuota, products []string) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.QuotaValid, Status: metav1.ConditionTrue, Reason: "Applied", ObservedGeneration: q.Generation}
	for _, model := range q.Spec.Models {
		if len(products) > 0 && !slices.ContainsFunc(products, func(product string) bool { return gpu.IsModel(product, model.Name) }) {
			condition.Status, condition.Reason = metav1.ConditionFalse, "UnknownModel"
			condition.Message = fmt.Sprintf("no GPU is of the model %s, and the other limits hold; use words of one of these: %.2000s", model.Name, strings.Join(products, ", "))
		}
	}
	return condition
}

// label marks the namespaces in which the API server must ask before an allocation.
// The others then do not depend on the controller.
func (a *Accounts) label(ctx context.Context, namespaces []metav1.PartialObjectMetadata, c *census) (err error) {
	for _, namespace := range namespaces {
		selected, value := c.quotasOf[namespace.Name] != nil, "null"
		if selected == (namespace.Labels[v1alpha1.QuotaLabel] == "true") {
			continue
		}
		if selected {
			value = `"true"`
		}
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, v1alpha1.QuotaLabel, value))
		err = errors.Join(err, client.IgnoreNotFound(a.client.Patch(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace.Name}}, patch)))
	}
	return err
}
