package explain

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kerf-gpu/kerf/internal/cli/manifest"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

// exceededQuota is in each refusal by the API server's ResourceQuota plugin.
const exceededQuota = "exceeded quota"

var asDryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// dryRun asks the API server whether it would take what some files make.
type dryRun struct {
	*Cluster
	files *manifest.Objects
	// served and answers spare repeated calls.
	served  map[schema.GroupVersion][]metav1.APIResource
	answers map[*manifest.Document]error
}

func (cl *Cluster) newDryRun(files *manifest.Objects) *dryRun {
	return &dryRun{cl, files, map[schema.GroupVersion][]metav1.APIResource{}, map[*manifest.Document]error{}}
}

// demandOf returns what a workload asks for, once admission has changed its pod.
func (r *dryRun) demandOf(ctx context.Context, c *claimFinder, workload manifest.Workload) (*Demand, error) {
	pod := &corev1.Pod{Spec: *workload.Spec.DeepCopy()}
	pod.Namespace, pod.Name, pod.Labels, pod.Annotations = workload.Namespace, workload.Name, workload.Labels, workload.Annotations
	if workload.Kind == "StatefulSet" {
		addClaimedVolumes(&pod.Spec)
	}
	d, err := c.demandOfNew(ctx, workload.Kind, pod)
	if err != nil {
		return nil, err
	}
	_, isMember := gangs.KeyOf(pod)
	if d.replicas = workload.Replicas; r.client == nil || d.Invalid != "" || !d.asksForDevices() && !isMember {
		return d, nil
	}
	if source := workload.Source; source != nil && !slices.Contains([]string{"", "apps", "batch"}, source.Group) {
		d.addUnchecked("admission of its pods, which its own controller completes")
		return d, r.tryDocument(ctx, d, source)
	}
	admitted, refusal := r.createPod(ctx, workload.Kind, pod)
	if refusal == nil {
		// A gate that a webhook adds is for its controller to lift.
		admitted.Spec.SchedulingGates = pod.Spec.SchedulingGates
		pod.Spec, pod.Labels, pod.Annotations = admitted.Spec, admitted.Labels, admitted.Annotations
		if d, err = c.demandOfAdmitted(ctx, workload.Kind, pod); err != nil {
			return nil, err
		}
		d.replicas, d.admitted = workload.Replicas, true
	}
	if workload.Source != nil && workload.Kind != "Pod" {
		if err := r.tryDocument(ctx, d, workload.Source); err != nil || len(d.refused) > 0 {
			return d, err
		}
	}
	if apierrors.IsAlreadyExists(refusal) {
		d.noteApplied()
	}
	return d, r.record(d, "its pod", refusal)
}

func (d *Demand) noteApplied() {
	d.Notes = append(d.Notes, fmt.Sprintf("It is in the cluster already, and its pods were counted as new ones beside those. For those that exist, run kerf explain %s/%s -n %s.",
		strings.ToLower(d.Kind), d.Name, d.Namespace))
}

func (r *dryRun) createPod(ctx context.Context, kind string, pod *corev1.Pod) (*corev1.Pod, error) {
	if pod = pod.DeepCopy(); kind != "Pod" || strings.HasSuffix(pod.Name, "-") {
		pod.Name, pod.GenerateName = "", strings.TrimSuffix(pod.Name, "-")+"-"
	}
	return r.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, asDryRun)
}

// addClaimedVolumes stands in for a StatefulSet's controller, which adds those of its volumeClaimTemplates.
func addClaimedVolumes(spec *corev1.PodSpec) {
	add := func(name string) {
		if !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}})
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, mount := range container.VolumeMounts {
			add(mount.Name)
		}
		for _, device := range container.VolumeDevices {
			add(device.Name)
		}
	}
}

// tryClaims tries an object's claims and templates that are in the files, and the claims that its templates would make.
func (r *dryRun) tryClaims(ctx context.Context, d *Demand) error {
	if r.client == nil {
		d.addUnchecked("admission and the cluster's quotas, as there is no cluster to ask")
		return nil
	}
	for _, c := range d.Pending {
		if d.Invalid != "" || len(d.refused) > 0 || c.Extended {
			continue
		}
		kind := "ResourceClaim"
		if c.shared == nil {
			kind = "ResourceClaimTemplate"
		}
		i := slices.IndexFunc(r.files.Documents, func(o *manifest.Document) bool {
			return o.Kind == kind && o.Namespace == d.Namespace && o.Name == c.Name
		})
		if i >= 0 {
			if err := r.tryDocument(ctx, d, r.files.Documents[i]); err != nil {
				return err
			}
		}
		if c.shared == nil && len(d.refused) == 0 {
			made := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{GenerateName: "dry-run-"}, Spec: resourceapi.ResourceClaimSpec{Devices: c.DeviceClaim}}
			_, refusal := r.client.ResourceV1().ResourceClaims(d.Namespace).Create(ctx, made, asDryRun)
			if err := r.record(d, "a claim made from "+c.Name, refusal); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *dryRun) tryDocument(ctx context.Context, d *Demand, document *manifest.Document) error {
	refusal, asked := r.answers[document]
	if !asked {
		refusal = r.create(ctx, document)
		r.answers[document] = refusal
	}
	what := fmt.Sprintf("the %s %s", document.Kind, document.Name)
	if errors.Is(refusal, errNotServed) {
		d.addUnchecked(fmt.Sprintf("admission of %s, as the cluster has no such kind in %s yet", what, document.GroupVersion()))
		return nil
	}
	if apierrors.IsAlreadyExists(refusal) && (document.Group == "apps" || document.Group == "batch") {
		d.noteApplied()
	}
	return r.record(d, what, refusal)
}

var errNotServed = errors.New("the kind is not served")

// create tries an object as it was written.
func (r *dryRun) create(ctx context.Context, document *manifest.Document) error {
	version := document.GroupVersion()
	if _, known := r.served[version]; !known {
		list, err := r.client.Discovery().ServerResourcesForGroupVersion(version.String())
		if apierrors.IsNotFound(err) {
			list = &metav1.APIResourceList{}
		} else if err != nil {
			return err
		}
		r.served[version] = list.APIResources
	}
	i := slices.IndexFunc(r.served[version], func(s metav1.APIResource) bool { return s.Kind == document.Kind && !strings.Contains(s.Name, "/") })
	if i < 0 {
		return errNotServed
	}
	object := &unstructured.Unstructured{}
	if err := json.Unmarshal(document.JSON, &object.Object); err != nil {
		return err
	}
	// An item of a typed list has no kind, and a printed object has a version.
	object.SetGroupVersionKind(document.GroupVersionKind)
	object.SetResourceVersion("")
	body, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	resource, api, root := r.served[version][i], r.client.Discovery().RESTClient(), "/apis/"+version.String()
	if version.Group == "" {
		root = "/api/" + version.Version
	}
	refusal := api.Post().AbsPath(root).NamespaceIfScoped(document.Namespace, resource.Namespaced).Resource(resource.Name).Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
	// An object that exists is not counted by a quota again, and may have fields that only the server sets.
	if refusal != nil && object.GetName() != "" && (object.GetUID() != "" || strings.Contains(refusal.Error(), exceededQuota)) &&
		api.Get().AbsPath(root).NamespaceIfScoped(document.Namespace, resource.Namespaced).Resource(resource.Name).Name(object.GetName()).Do(ctx).Error() == nil {
		return apierrors.NewAlreadyExists(version.WithResource(resource.Name).GroupResource(), object.GetName())
	}
	return refusal
}

// record reports the API server's answer to a dry run as a refusal, or as something unchecked. It returns any
// other error.
func (r *dryRun) record(d *Demand, what string, answer error) error {
	status, isAnswer := errors.AsType[*apierrors.StatusError](answer)
	// Admission comes before the check that the name is free.
	if answer == nil || apierrors.IsAlreadyExists(answer) {
		return nil
	} else if !isAnswer || apierrors.IsUnauthorized(answer) {
		return answer
	}
	switch said, awaited := status.ErrStatus.Message, r.missingDependency(status.ErrStatus.Message); {
	case apierrors.IsForbidden(answer) && strings.Contains(said, "cannot create resource"):
		d.addUnchecked(fmt.Sprintf("admission of %s, as a dry run needs the right to create it", what))
	case awaited != nil:
		d.addUnchecked(fmt.Sprintf("admission, as the files' %s %s does not exist yet", awaited.Kind, awaited.Name))
	case strings.Contains(said, "does not support dry run"), status.ErrStatus.Code >= http.StatusTooManyRequests && !strings.Contains(said, "failed calling webhook"):
		d.addUnchecked(fmt.Sprintf("admission of %s, as the dry run failed: %s", what, said))
	default:
		d.refused = append(d.refused, fmt.Sprintf("the API server would refuse %s: %s", what, strings.TrimSuffix(said, ".")))
	}
	return nil
}

// missingDependency returns the object of the files for want of which a dry run was refused.
func (r *dryRun) missingDependency(refusal string) *manifest.Document {
	for _, o := range r.files.Documents {
		lacks := map[string]string{
			"Namespace":      `namespaces "%s" not found`,
			"ServiceAccount": `serviceaccount "%s" not found`,
			"RuntimeClass":   `RuntimeClass "%s" not found`,
			"PriorityClass":  "no PriorityClass with name %s was found",
		}[o.Kind]
		if lacks != "" && strings.Contains(refusal, fmt.Sprintf(lacks, o.Name)) {
			return o
		}
	}
	return nil
}
