package gpu

import (
	"fmt"
	"slices"
)

// Clique names the GPUs, on any number of nodes, that reach each other over NVLink. It is empty for none.
type Clique string

// NewClique spells NVML's cluster UUID and clique ID as NVIDIA's GPU Feature Discovery does.
// The cluster is zero where the fabric ends at the node, as on an HGX H100.
func NewClique(cluster [16]byte, id uint32) Clique {
	if cluster == [16]byte{} {
		return ""
	}
	return Clique(fmt.Sprintf("%x-%x-%x-%x-%x.%d", cluster[:4], cluster[4:6], cluster[6:8], cluster[8:10], cluster[10:], id))
}

// Domain is what a node's GPUs say about its NVLink domain. The zero value says nothing.
type Domain struct {
	// Cliques are those of the registered GPUs, sorted and each once.
	Cliques []Clique
	// Complete says that every GPU has answered.
	Complete bool
}

// Add counts in a GPU's clique, if it has one.
func (d *Domain) Add(clique Clique) {
	if place, found := slices.BinarySearch(d.Cliques, clique); !found && clique != "" {
		d.Cliques = slices.Insert(d.Cliques, place, clique)
	}
}

// Clique is the node's, and empty if its GPUs have none or disagree.
// It is not known while only GPUs that have not answered could have one.
func (d *Domain) Clique() (clique Clique, known bool) {
	if len(d.Cliques) == 1 {
		return d.Cliques[0], true
	}
	return "", d.Complete || len(d.Cliques) > 1
}

// Equal says whether two readings are the same.
func (d *Domain) Equal(other Domain) bool {
	return d.Complete == other.Complete && slices.Equal(d.Cliques, other.Cliques)
}

// Problem says what is wrong and how to mend it, or is nil.
func (d *Domain) Problem() error {
	if len(d.Cliques) < 2 {
		return nil
	}
	return fmt.Errorf("the node is in no NVLink domain, because its GPUs are in different cliques, %s; put them in one NVLink partition, and reset them", d.Cliques)
}
