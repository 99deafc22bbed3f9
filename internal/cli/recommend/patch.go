package recommend

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// These are the parts of a strategic merge patch, in which null removes a key.
type (
	templatePatch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations,omitempty"`
		} `json:"metadata,omitzero"`
		Spec struct {
			Containers     []containerPatch `json:"containers,omitempty"`
			InitContainers []containerPatch `json:"initContainers,omitempty"`
			ResourceClaims []deletion       `json:"resourceClaims,omitempty"`
		} `json:"spec"`
	}
	containerPatch struct {
		Name      string `json:"name"`
		Resources struct {
			Limits   amountsPatch    `json:"limits"`
			Requests amountsPatch    `json:"requests,omitempty"`
			Claims   json.RawMessage `json:"claims,omitempty"`
		} `json:"resources"`
	}
	amountsPatch map[corev1.ResourceName]*resource.Quantity
	deletion     struct {
		Name      string `json:"name"`
		Directive string `json:"$patch"`
	}
)

// templatePaths say where a kind has its pods' template. Those of a Job cannot change.
var templatePaths = map[string]string{
	"Deployment":  `{"spec":{"template":%s}}`,
	"StatefulSet": `{"spec":{"template":%s}}`,
	"DaemonSet":   `{"spec":{"template":%s}}`,
	"ReplicaSet":  `{"spec":{"template":%s}}`,
	"CronJob":     `{"spec":{"jobTemplate":{"spec":{"template":%s}}}}`,
}

// Patch returns a strategic merge patch that puts a size in the place of a template's request, and the
// name of the claim template that it removes, if any. An error says why the change must be made by hand.
func Patch(kind string, template *corev1.PodTemplateSpec, size Size) (patch json.RawMessage, replaced string, _ error) {
	path, patchable := templatePaths[kind]
	holders := gpuContainers(template)
	switch {
	case !patchable:
		return nil, "", fmt.Errorf("a %s cannot be patched", kind)
	case len(holders) == 0 || len(holders) > 1 && !takeTurns(template, holders):
		return nil, "", errors.New("no one container of it asks for a GPU")
	}
	var p templatePatch
	annotations := map[string]*string{}
	for key := range template.Annotations {
		if sizing.IsKAIAnnotation(key) {
			annotations[key] = nil
		}
	}
	// An init container that asks for the same size uses the same device.
	for _, holder := range holders {
		c := containerPatch{Name: holder.Name}
		c.Resources.Limits, c.Resources.Requests = withoutGPUs(holder.Resources.Limits), withoutGPUs(holder.Resources.Requests)
		if len(c.Resources.Limits)+len(annotations) == 0 {
			entry, err := onlyClaim(template, holder)
			if err != nil {
				return nil, "", err
			}
			c.Resources.Claims, p.Spec.ResourceClaims, replaced = json.RawMessage("null"), []deletion{{entry.Name, "delete"}}, *entry.ResourceClaimTemplateName
		}
		for name, amount := range size.Limits() {
			c.Resources.Limits[name] = &amount
		}
		if isInit(template, holder) {
			p.Spec.InitContainers = append(p.Spec.InitContainers, c)
		} else {
			p.Spec.Containers = append(p.Spec.Containers, c)
		}
	}
	if size.Isolated && !RequestOf(template).Isolated {
		annotations[sizing.IsolationKey] = new("required")
	}
	if len(annotations) > 0 {
		p.Metadata.Annotations = annotations
	}
	text, err := json.Marshal(p)
	return fmt.Appendf(nil, path, text), replaced, err
}

func withoutGPUs(amounts corev1.ResourceList) amountsPatch {
	patch := amountsPatch{}
	for name := range amounts {
		if sizing.IsGPUResource(name) {
			patch[name] = nil
		}
	}
	return patch
}

func onlyClaim(template *corev1.PodTemplateSpec, holder *corev1.Container) (corev1.PodResourceClaim, error) {
	claims := holder.Resources.Claims
	i := slices.IndexFunc(template.Spec.ResourceClaims, func(entry corev1.PodResourceClaim) bool { return len(claims) == 1 && entry.Name == claims[0].Name })
	switch {
	case i < 0 || claims[0].Request != "":
		return corev1.PodResourceClaim{}, errors.New("it may claim more than its GPU")
	case template.Spec.ResourceClaims[i].ResourceClaimTemplateName == nil:
		return corev1.PodResourceClaim{}, errors.New("its pods share one claim")
	}
	return template.Spec.ResourceClaims[i], nil
}
