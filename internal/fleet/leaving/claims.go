package leaving

import (
	"encoding/json"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClosedAnnotation closes a claim to new pods. Replacements would otherwise reserve a named
// claim before its last pod has gone, and it would keep its devices for ever. The value is
// "CAUSE: UID UID...". The chart's policy kerf-closed-claims refuses further pods while one of
// those remains, so a mark that is left behind does nothing.
const ClosedAnnotation = "kerf.dev/closed"

// Shared says that a claim outlives its pods, so that their replacements would use it too.
func Shared(claim *resourceapi.ResourceClaim) bool {
	owner := metav1.GetControllerOf(claim)
	return owner == nil || owner.Kind != "Pod" || owner.APIVersion != "v1"
}

// ClosedFor returns the cause for which a claim was closed, or "".
func ClosedFor(claim metav1.Object) string {
	cause, _, _ := strings.Cut(claim.GetAnnotations()[ClosedAnnotation], ": ")
	return cause
}

// Close returns a merge patch that closes a claim until its present pods have gone, or nil if
// it is closed already. The patch fails if a pod has joined since the claim was read.
func Close(claim *resourceapi.ResourceClaim, cause string) []byte {
	value, closed := cause+":", true
	for _, consumer := range claim.Status.ReservedFor {
		value += " " + string(consumer.UID)
		closed = closed && strings.Contains(claim.Annotations[ClosedAnnotation], string(consumer.UID))
	}
	if closed {
		return nil
	}
	return Annotate(claim.ResourceVersion, map[string]*string{ClosedAnnotation: &value})
}

// Reopen returns the merge patch that undoes Close.
func Reopen() []byte { return Annotate("", map[string]*string{ClosedAnnotation: nil}) }

// Annotate returns a merge patch that sets annotations, and removes those that are nil.
// With a resource version, it applies only to that one.
func Annotate(resourceVersion string, annotations map[string]*string) []byte {
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations"`
	}
	patch, _ := json.Marshal(map[string]metadata{"metadata": {resourceVersion, annotations}}) // Strings always encode.
	return patch
}
