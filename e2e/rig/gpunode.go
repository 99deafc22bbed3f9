package rig

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// SetSpec plays the controller: it replaces the spec of the node's GPUNode,
// and creates that if no plugin has.
func (r *Rig) SetSpec(spec v1alpha1.GPUNodeSpec) {
	r.tb.Helper()
	object, err := json.Marshal(v1alpha1.GPUNode{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUNode"},
		ObjectMeta: metav1.ObjectMeta{Name: Node},
		Spec:       spec,
	})
	r.Must(err)
	r.Must(r.Client.Discovery().RESTClient().Patch(types.ApplyPatchType).
		AbsPath("/apis", v1alpha1.GroupVersion.String(), "gpunodes", Node).
		Param("fieldManager", "rig").Body(object).Do(r.tb.Context()).Error())
}
