package status

import "github.com/kerf-gpu/kerf/api/v1alpha1"

// Quota is a GPUQuota with its account, in GPUs.
type Quota struct {
	Name       string   `json:"name"`
	Limit      float64  `json:"limitGPUs"`
	Guaranteed *float64 `json:"guaranteedGPUs,omitempty"`
	// Used, Borrowed and Waiting are absent until the controller has counted.
	Used     *float64 `json:"usedGPUs,omitempty"`
	Borrowed *float64 `json:"borrowedGPUs,omitempty"`
	Waiting  *int32   `json:"waitingPods,omitempty"`
}

func quotasOf(objects []v1alpha1.GPUQuota) []Quota {
	quotas := []Quota{}
	for _, object := range objects {
		q := Quota{Name: object.Name, Limit: object.Spec.Limit, Guaranteed: object.Spec.Guaranteed}
		if account := object.Status; account.ObservedGeneration > 0 {
			q.Used, q.Borrowed, q.Waiting = &account.Used, &account.Borrowed, &account.Waiting
		}
		quotas = append(quotas, q)
	}
	return quotas
}
