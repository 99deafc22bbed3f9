// Package leaving has the two marks by which pods are made to leave a GPU: that on a
// Node for a drained GPU, and that on a claim which takes no further pod. The command
// line and the controller write them; the plugin and the API server obey them.
package leaving

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// drainPrefix begins a Node's annotation for each drained GPU. The key ends in the GPU's
// UUID, or in its name if it could not be read, and the value is its name.
const drainPrefix = "drained.kerf.dev/"

// GPU identifies a card by its UUID, and its place by its name, which spells its PCI address.
type GPU struct{ UUID, Name string }

// Annotation is the key that drains the GPU.
func (g GPU) Annotation() string { return drainPrefix + cmp.Or(g.UUID, g.Name) }

// Drains are a node's drained GPUs, as they were when they were drained.
type Drains []GPU

// DrainsOf reads them in order.
func DrainsOf(node *corev1.Node) (drains Drains) {
	for key, name := range node.Annotations {
		if id, ok := strings.CutPrefix(key, drainPrefix); ok && id == name {
			drains = append(drains, GPU{Name: name})
		} else if ok {
			drains = append(drains, GPU{UUID: id, Name: name})
		}
	}
	slices.SortFunc(drains, func(a, b GPU) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UUID, b.UUID)) })
	return drains
}

// On returns those that keep a GPU out, given the UUIDs that its node has. A drain follows
// its card to any address. Once that card is gone it holds the one in its place, so that a
// replacement can be tested before it gets pods.
func (d Drains) On(g GPU, present []string) Drains {
	return slices.DeleteFunc(slices.Clone(d), func(drained GPU) bool {
		if drained.UUID != "" && (drained.UUID == g.UUID || slices.Contains(present, drained.UUID)) {
			return drained.UUID != g.UUID
		}
		return drained.Name != g.Name
	})
}

// Owns says whether a device is one of the GPU's.
func (g GPU) Owns(device string) bool { return strings.HasPrefix(device+"-", g.Name+"-") }
