package snapshot

import (
	"context"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"
)

// Field numbers of ResourceSliceList, ResourceSlice and its spec, which Kubernetes never changes.
const (
	listMetadata, listItems        protowire.Number = 1, 2
	sliceSpec                      protowire.Number = 2
	specDriver, specPool, specNode protowire.Number = 1, 2, 3
)

// packedSlice is a ResourceSlice as protobuf.
type packedSlice []byte

func (p packedSlice) driver() string { return string(field(field(p, sliceSpec), specDriver)) }
func (p packedSlice) node() string   { return string(field(field(p, sliceSpec), specNode)) }

func (p packedSlice) pool() (pool resourceapi.ResourcePool) {
	_ = pool.Unmarshal(field(field(p, sliceSpec), specPool)) // Decoding the whole slice reports any damage.
	return pool
}

// listPacked lists without decoding. A node's slices come far apart in the
// list, so none could be read and dropped before its end.
func listPacked(ctx context.Context, api rest.Interface, selector fields.Selector) (packed []packedSlice, err error) {
	for next := ""; ; {
		result := api.Get().Resource("resourceslices").SetHeader("Accept", runtime.ContentTypeProtobuf).
			Param("limit", strconv.Itoa(pageSize)).Param("continue", next).Param("fieldSelector", selector.String()).Do(ctx)
		body, err := result.Raw()
		if err != nil {
			return nil, result.Error()
		}
		var page runtime.Unknown
		if _, _, err := protobuf.NewSerializer(nil, nil).Decode(body, nil, &page); err != nil {
			return nil, err
		}
		for _, item := range repeated(page.Raw, listItems) {
			packed = append(packed, item)
		}
		var metadata metav1.ListMeta
		if err := metadata.Unmarshal(field(page.Raw, listMetadata)); err != nil || metadata.Continue == "" {
			return packed, err
		}
		next = metadata.Continue
	}
}

func field(message []byte, number protowire.Number) []byte {
	if values := repeated(message, number); len(values) > 0 {
		return values[0]
	}
	return nil
}

// repeated returns the values of a field that holds strings or messages.
func repeated(message []byte, wanted protowire.Number) (values [][]byte) {
	for {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return values
		}
		if number == wanted && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			values = append(values, value)
		}
		message = message[length:]
	}
}
