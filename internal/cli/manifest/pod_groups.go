package manifest

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

// DecodePodGroup reads the JSON of a PodGroup of any kind.
func DecodePodGroup(kind gangs.Kind, document []byte) (*gangs.Declaration, error) {
	object := &unstructured.Unstructured{}
	if err := json.Unmarshal(document, &object.Object); err != nil {
		return nil, err
	}
	return gangs.Decode(kind, object)
}

func isPodGroup(document *Document) bool {
	_, declares := gangs.Kind(document.Group).PodGroups()
	return declares && document.Kind == "PodGroup"
}

func (o *Objects) addPodGroup(document *Document) (err error) {
	if o.PodGroups == nil {
		o.PodGroups = map[gangs.Key]*gangs.Declaration{}
	}
	key := gangs.Key{Kind: gangs.Kind(document.Group), Namespace: document.Namespace, Name: document.Name}
	o.PodGroups[key], err = DecodePodGroup(key.Kind, document.JSON)
	return err
}
