// Package v1alpha1 is Kerf's API, in the group kerf.dev.
//
// +kubebuilder:object:generate=true
// +groupName=kerf.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate controller-gen object crd:allowDangerousTypes=true paths=. output:crd:dir=../../helm/kerf/files/crds

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "kerf.dev", Version: "v1alpha1"}

// AddToScheme registers the types of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &GPUPolicy{}, &GPUPolicyList{}, &GPUNode{}, &GPUNodeList{}, &GPUConsolidation{}, &GPUConsolidationList{}, &GPUQuota{}, &GPUQuotaList{},
		&GPUNodePool{}, &GPUNodePoolList{})
	scheme.AddKnownTypes(GroupVersion, &GPUMoveReview{}, &GPUMoveReviewList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
