package controller

import (
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/policy"
)

// revision identifies the specs of a set of policies by their generations.
type revision map[types.UID]int64

func revisionOf[T any, Object interface {
	*T
	metav1.Object
}](policies []T) revision {
	r := make(revision, len(policies))
	for i := range policies {
		object := Object(&policies[i])
		r[object.GetUID()] = object.GetGeneration()
	}
	return r
}

// compiler compiles the policies once for each change to them.
type compiler struct {
	driver string

	mu       sync.Mutex
	revision revision
	set      *policy.Set
}

func (c *compiler) compile(policies []v1alpha1.GPUPolicy) *policy.Set {
	c.mu.Lock()
	defer c.mu.Unlock()
	if current := revisionOf(policies); c.set == nil || !maps.Equal(c.revision, current) {
		c.revision, c.set = current, policy.Compile(c.driver, policies)
	}
	return c.set
}
