package nodepools

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// readVolumes finds where the pod's volumes can be had, or one that can be had nowhere.
func (s *round) readVolumes(ctx context.Context, whole *corev1.Pod, p *pod) error {
	for _, v := range whole.Spec.Volumes {
		var name string
		switch {
		case v.PersistentVolumeClaim != nil:
			name = v.PersistentVolumeClaim.ClaimName
		case v.Ephemeral != nil:
			name = ephemeral.VolumeClaimName(whole, &v)
		default:
			continue
		}
		p.rereadAt = s.at.Add(rereadTime)
		where, obstacle, err := s.readVolume(ctx, client.ObjectKey{Namespace: whole.Namespace, Name: name})
		switch {
		case apierrors.IsNotFound(err):
			p.obstacle = err.Error()
		case err != nil:
			return err
		case obstacle != "":
			p.obstacle = "its PersistentVolumeClaim " + name + " " + obstacle
		case where != nil:
			p.volumes = append(p.volumes, inStandardZones(where))
		}
	}
	return nil
}

func (s *round) readVolume(ctx context.Context, key client.ObjectKey) (where *corev1.NodeSelector, obstacle string, _ error) {
	var claim corev1.PersistentVolumeClaim
	switch err := s.server.Get(ctx, key, &claim); {
	case err != nil:
		return nil, "", err
	case claim.DeletionTimestamp != nil || claim.Status.Phase == corev1.ClaimLost:
		return nil, "is being deleted, or has lost its volume", nil
	case claim.Spec.VolumeName != "":
		var bound corev1.PersistentVolume
		err = s.server.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &bound)
		return ptr.Deref(bound.Spec.NodeAffinity, corev1.VolumeNodeAffinity{}).Required, "", err
	}
	var class storagev1.StorageClass
	if name := volume.GetPersistentVolumeClaimClass(&claim); name != "" {
		if err := s.server.Get(ctx, client.ObjectKey{Name: name}, &class); err != nil {
			return nil, "", err
		}
	}
	if ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer || class.Provisioner == volume.NotSupportedProvisioner {
		return nil, "has no volume, and a new node would bring none", nil
	}
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, r := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOpIn, Values: r.Values})
		}
		where = &corev1.NodeSelector{NodeSelectorTerms: append(ptr.Deref(where, corev1.NodeSelector{}).NodeSelectorTerms, term)}
	}
	return where, "", nil
}

// inStandardZones rewrites a storage driver's own label for the zone, which implies the region.
func inStandardZones(where *corev1.NodeSelector) *corev1.NodeSelector {
	for i := range where.NodeSelectorTerms {
		term := &where.NodeSelectorTerms[i]
		for j, r := range term.MatchExpressions {
			if isZoneKey(r.Key) {
				term.MatchExpressions[j].Key = corev1.LabelTopologyZone
			}
		}
		if slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return isZoneKey(r.Key) }) {
			term.MatchExpressions = slices.DeleteFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == corev1.LabelTopologyRegion })
		}
	}
	return where
}
