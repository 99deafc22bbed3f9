package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/dynamic-resource-allocation/api/v1beta1"
	"k8s.io/dynamic-resource-allocation/api/v1beta2"
	strictjson "sigs.k8s.io/json"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/spelling"
)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, resourceapi.AddToScheme, v1beta1.AddToScheme, v1beta2.AddToScheme)
	utilruntime.Must(builder.AddToScheme(s))
	return s
}()

// hugeExponent matches a quantity that would take unbounded time to parse.
var hugeExponent = regexp.MustCompile(`"(?:requests|limits|capacity|counters)"\s*:\s*\{[^}]*"([\d.]+[eE][-+]?\d{3,})"`)

type decoder struct {
	*Objects
	strict    bool
	namespace string
}

// add takes an object or a list. The items of a typed list may have no type of their own.
func (d decoder) add(document json.RawMessage, list *metav1.TypeMeta) error {
	var head struct {
		metav1.TypeMeta
		Metadata struct {
			Name         string `json:"name"`
			GenerateName string `json:"generateName"`
			Namespace    string `json:"namespace"`
		} `json:"metadata"`
		Items []json.RawMessage
	}
	var err error
	switch {
	case len(document) == 0 || string(document) == "null":
		return nil
	case document[0] == '[':
		head.Kind, err = "List", json.Unmarshal(document, &head.Items)
	case document[0] == '{':
		err = json.Unmarshal(document, &head)
	}
	if head.Kind == "" && list != nil {
		head.APIVersion, head.Kind = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
	}
	switch {
	case err != nil:
		return reworded(err)
	case strings.HasSuffix(head.Kind, "List"):
		for _, item := range head.Items {
			if err := d.add(item, &head.TypeMeta); err != nil {
				return err
			}
		}
		return nil
	case head.Kind == "" || head.APIVersion == "":
		return errors.New("this is no Kubernetes object; give it an apiVersion and a kind")
	}
	meta := metav1.ObjectMeta{Name: cmp.Or(head.Metadata.Name, head.Metadata.GenerateName), Namespace: cmp.Or(head.Metadata.Namespace, d.namespace)}
	if err := d.addObject(document, head.GroupVersionKind(), meta); err != nil {
		return fmt.Errorf("%s %s: %w", head.Kind, meta.Name, reworded(err))
	}
	return nil
}

// reworded replaces the errors that speak of Go's types or of regular expressions.
func reworded(err error) error {
	if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) {
		return errors.New("an amount has an unknown unit; write it like 4Gi or 500M, with no B and no space")
	}
	wrong, is := errors.AsType[*json.UnmarshalTypeError](err)
	if !is {
		return err
	}
	wanted := map[reflect.Kind]string{reflect.String: "text, in quotes", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "a map", reflect.Struct: "a map"}
	return fmt.Errorf("%s must be %s", wrong.Field, cmp.Or(wanted[wrong.Type.Kind()], "a whole number"))
}

func (d decoder) addObject(document json.RawMessage, kind schema.GroupVersionKind, meta metav1.ObjectMeta) error {
	if huge := hugeExponent.FindSubmatch(document); huge != nil {
		return fmt.Errorf("the exponent of %s is too large; write the amount with a unit", huge[1])
	}
	object, err := d.typed(document, kind)
	if err != nil {
		return err
	}
	source := &Document{GroupVersionKind: kind, Namespace: meta.Namespace, Name: meta.Name, JSON: document}
	if d.strict {
		d.Documents = append(d.Documents, source)
	}
	if kind == v1alpha1.GroupVersion.WithKind("GPUQuota") {
		d.GPUQuotas = append(d.GPUQuotas, v1alpha1.GPUQuota{})
		return json.Unmarshal(document, &d.GPUQuotas[len(d.GPUQuotas)-1])
	}
	if isPodGroup(source) {
		return d.addPodGroup(source)
	}
	switch o := object.(type) {
	case *corev1.Namespace:
		d.Namespaces = append(d.Namespaces, o)
	case *corev1.ResourceQuota:
		o.Namespace = meta.Namespace
		d.Quotas = append(d.Quotas, o)
	case *resourceapi.ResourceSlice:
		d.Slices = append(d.Slices, o)
	case *resourceapi.DeviceClass:
		d.Classes = append(d.Classes, o)
	case *resourceapi.DeviceTaintRule:
		d.Rules = append(d.Rules, o.Spec)
	case *resourceapi.ResourceClaim:
		o.Name, o.Namespace = meta.Name, meta.Namespace
		defaultClaim(&o.Spec.Devices)
		d.Claims = append(d.Claims, o)
	case *resourceapi.ResourceClaimTemplate:
		o.Name, o.Namespace = meta.Name, meta.Namespace
		defaultClaim(&o.Spec.Spec.Devices)
		d.Templates = append(d.Templates, o)
	case *corev1.Node:
		d.Nodes = append(d.Nodes, o)
	default:
		if err := d.addWorkloads(document, Workload{Kind: kind.Kind, Namespace: meta.Namespace, Name: meta.Name, Replicas: 1, Source: source}); err != nil {
			return err
		}
		// A pod that a cluster has printed counts as new, and its node was the scheduler's choice.
		if pod, is := o.(*corev1.Pod); is && pod.Status.Phase != "" && len(pod.Spec.Containers) > 0 {
			d.Workloads[len(d.Workloads)-1].Spec.NodeName = ""
		}
	}
	return nil
}

// typed returns nil for a kind that it does not know, and the resource API's objects as v1.
func (d decoder) typed(document json.RawMessage, kind schema.GroupVersionKind) (runtime.Object, error) {
	object, err := scheme.New(kind)
	if err != nil {
		return nil, misnamed(kind)
	}
	faults, err := strictjson.UnmarshalStrict(document, object)
	if err != nil {
		return nil, err
	}
	if d.strict && len(faults) > 0 {
		return nil, withNearestField(faults[0], reflect.TypeOf(object))
	}
	current, err := scheme.New(resourceapi.SchemeGroupVersion.WithKind(kind.Kind))
	if err != nil || kind.Group != resourceapi.GroupName || kind.Version == "v1" {
		return object, nil
	}
	if taints, ok := current.(*resourceapi.DeviceTaintRule); ok {
		return taints, json.Unmarshal(document, taints)
	}
	return current, scheme.Convert(object, current, nil)
}

// misnamed refuses an unknown kind that would otherwise be passed over by mistake.
func misnamed(kind schema.GroupVersionKind) error {
	ours := slices.Collect(maps.Keys(scheme.KnownTypes(resourceapi.SchemeGroupVersion)))
	siblings := slices.Collect(maps.Keys(scheme.KnownTypes(kind.GroupVersion())))
	switch {
	case slices.Contains(ours, kind.Kind) && (len(siblings) > 0 || strings.Contains(kind.Group, "k8s.io")):
		return fmt.Errorf("the apiVersion %s is unknown; write %s", kind.GroupVersion(), resourceapi.SchemeGroupVersion)
	case len(siblings) > 0:
		return fmt.Errorf("%s has no such kind%s", kind.GroupVersion(), spelling.Hint(kind.Kind, siblings))
	}
	return nil
}

// withNearestField adds to an "unknown field" what was probably meant.
func withNearestField(fault error, parent reflect.Type) error {
	unknown, ok := errors.AsType[strictjson.FieldError](fault)
	if !ok {
		return fault
	}
	for step := range strings.SplitSeq(unknown.FieldPath(), ".") {
		name, _, _ := strings.Cut(step, "[")
		fields := fieldsOf(parent)
		if parent = fields[name]; parent != nil {
			continue
		}
		if fieldsOf(fields["exactly"])[name] != nil {
			return fmt.Errorf(`%w; in this apiVersion it goes under "exactly"`, fault)
		}
		return fmt.Errorf("%w%s", fault, cmp.Or(spelling.Hint(name, slices.Collect(maps.Keys(fields))), "; remove it, or check its indentation"))
	}
	return fault
}

// fieldsOf returns a struct's fields by their names in JSON.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	for t != nil && (t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice) {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		}
	}
	return fields
}
