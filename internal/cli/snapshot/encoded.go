package snapshot

import (
	"context"

	"google.golang.org/protobuf/encoding/protowire"
	resourceapi "k8s.io/api/resource/v1"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// Field numbers of ResourceSliceList, ResourceSlice and its spec, which Kubernetes never changes.
const (
	listMetadata, listItems        protowire.Number = 1, 2
	sliceSpec                      protowire.Number = 2
	specDriver, specPool, specNode protowire.Number = 1, 2, 3
)

// encodedSlice is a ResourceSlice as protobuf. Its few fields are found by hand,
// because generated code can only decode all of a page, with every device.
//
// For 300 nodes of eight H100s, BenchmarkSlices measures 1.3 s of CPU and a peak
// of 255 MiB this way. With generated code it measures 2.4 s and 869 MiB if the
// objects are kept, and 3.9 s and 733 MiB if they are encoded again. A mere
// listing takes 1.9 s.
type encodedSlice []byte

func (s encodedSlice) driver() string { return string(field(field(s, sliceSpec), specDriver)) }
func (s encodedSlice) node() string   { return string(field(field(s, sliceSpec), specNode)) }

func (s encodedSlice) pool() (pool resourceapi.ResourcePool) {
	_ = pool.Unmarshal(field(field(s, sliceSpec), specPool)) // Decoding the whole slice reports any damage.
	return pool
}

// listEncoded lists without decoding. A node's slices come far apart in the
// list, so none could be read and dropped before its end.
func listEncoded(ctx context.Context, api rest.Interface, selector fields.Selector) (encoded []encodedSlice, err error) {
	page := func(ctx context.Context, options metav1.ListOptions) (*metainternal.List, error) {
		result := api.Get().Resource("resourceslices").SetHeader("Accept", runtime.ContentTypeProtobuf).VersionedParams(&options, scheme.ParameterCodec).Do(ctx)
		body, err := result.Raw()
		if err != nil {
			return nil, result.Error()
		}
		var envelope runtime.Unknown
		if _, _, err := protobuf.NewSerializer(nil, nil).Decode(body, nil, &envelope); err != nil {
			return nil, err
		}
		list := &metainternal.List{}
		for _, item := range repeated(envelope.Raw, listItems) {
			list.Items = append(list.Items, &runtime.Unknown{Raw: item})
		}
		return list, list.ListMeta.Unmarshal(field(envelope.Raw, listMetadata))
	}
	err = Each(ctx, page, metav1.ListOptions{FieldSelector: selector.String()}, func(item *runtime.Unknown) { encoded = append(encoded, item.Raw) })
	return encoded, err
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
