package explain

import (
	"fmt"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

// hintAtGang tells of a pod that is in no gang, but looks meant to be.
func (d *Demand) hintAtGang() {
	if d.Pod == nil {
		return
	}
	if _, isMember := gangs.KeyOf(d.Pod); isMember {
		return
	}
	labels, annotations := d.Pod.Labels, d.Pod.Annotations
	hint := func(format, key string) {
		d.Mistakes = append(d.Mistakes, "It is in no gang, as "+fmt.Sprintf(format, key))
	}
	switch {
	case annotations[gangs.CoschedulingLabel] != "":
		hint("%s is among its annotations. Make that a label.", gangs.CoschedulingLabel)
	case labels[gangs.VolcanoAnnotation] != "":
		hint("%s is among its labels. Make that an annotation.", gangs.VolcanoAnnotation)
	case labels["kueue.x-k8s.io/podset"] != "" || labels["kueue.x-k8s.io/queue-name"] != "":
		// Kueue reads the annotations below itself, and needs no marker.
	default:
		for _, key := range []string{gangs.RequiredAnnotation, gangs.PreferredAnnotation, gangs.KueueCount} {
			if annotations[key] != "" || labels[key] != "" {
				hint("it has no gang's marker, so kerf-scheduler ignores its %s. Unless Kueue admits it, add the label "+gangs.KueueGroup+" or another marker.", key)
				return
			}
		}
	}
}
