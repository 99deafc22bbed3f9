package consolidation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// volume is what a move must know of a bound PersistentVolumeClaim.
type volume struct {
	// local is on a node's own disk, and zonal can be reached from some nodes only.
	local, zonal bool
	// exclusive is attached to one node at a time.
	exclusive bool
	// users counts the pods that have not ended.
	users int
}

type volumes map[client.ObjectKey]*volume

func (v volumes) add(object *corev1.PersistentVolume) error {
	if spec := &object.Spec; spec.ClaimRef != nil && object.Status.Phase != corev1.VolumeReleased && object.Status.Phase != corev1.VolumeFailed {
		v[client.ObjectKey{Namespace: spec.ClaimRef.Namespace, Name: spec.ClaimRef.Name}] = &volume{
			local: spec.Local != nil || spec.HostPath != nil,
			zonal: spec.NodeAffinity != nil || object.Labels[corev1.LabelTopologyZone] != "" || object.Labels[corev1.LabelFailureDomainBetaZone] != "",
			// The attach/detach controller goes by the volume's modes, not the claim's.
			exclusive: !slices.Contains(spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(spec.AccessModes, corev1.ReadOnlyMany),
		}
	}
	return nil
}

// of returns each of a pod's bound volumes once.
func (v volumes) of(pod *corev1.Pod) (found []*volume) {
	for _, mounted := range pod.Spec.Volumes {
		if known := v.behind(pod.Namespace, mounted); known != nil && !slices.Contains(found, known) {
			found = append(found, known)
		}
	}
	return found
}

func (v volumes) behind(namespace string, mounted corev1.Volume) *volume {
	if mounted.PersistentVolumeClaim == nil {
		return nil
	}
	return v[client.ObjectKey{Namespace: namespace, Name: mounted.PersistentVolumeClaim.ClaimName}]
}

// tieToNode says that some volume would not follow the pod. Whether a hostPath or an emptyDir may be lost is for keepsLocalData to say.
func (v volumes) tieToNode(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(m corev1.Volume) bool {
		if known := v.behind(pod.Namespace, m); known != nil {
			return known.local
		}
		return !isOnEveryNode(m)
	})
}

// needFilters says that only the scheduler can tell on which nodes the pod would have its volumes.
func (v volumes) needFilters(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(m corev1.Volume) bool {
		if known := v.behind(pod.Namespace, m); known != nil {
			return known.local || known.zonal || known.exclusive
		}
		return !isOnEveryNode(m)
	})
}

func isOnEveryNode(v corev1.Volume) bool {
	return v.EmptyDir != nil || v.HostPath != nil || v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.Image != nil || v.NFS != nil || v.CSI != nil
}

func (v *volume) isExclusive() bool { return v.exclusive }

// isHeldByOthers says that the volume would stay attached to the old node, so that a replacement would be bound and never start. No filter sees that.
func (v *volume) isHeldByOthers() bool { return v.exclusive && v.users > 1 }
