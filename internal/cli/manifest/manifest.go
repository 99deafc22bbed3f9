// Package manifest reads, for kerf explain, the objects that bear on devices from
// YAML or JSON, as the API server would store them.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/textfile"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

// Objects are what some files hold, in their order.
type Objects struct {
	Slices     []*resourceapi.ResourceSlice
	Classes    []*resourceapi.DeviceClass
	Claims     []*resourceapi.ResourceClaim
	Templates  []*resourceapi.ResourceClaimTemplate
	Rules      []resourceapi.DeviceTaintRuleSpec
	Nodes      []*corev1.Node
	Quotas     []*corev1.ResourceQuota
	Workloads  []Workload
	Namespaces []*corev1.Namespace
	GPUQuotas  []v1alpha1.GPUQuota
	PodGroups  map[gangs.Key]*gangs.Declaration
	// Documents are all objects of a written file, of whatever kind.
	Documents []*Document
	// Warnings name what was read as kubectl reads it, and is likely a mistake.
	Warnings []string
}

// Document is an object as kubectl apply would send it.
type Document struct {
	schema.GroupVersionKind
	Namespace, Name string
	JSON            json.RawMessage
}

// Format says how a file is read.
type Format struct {
	MaxBytes int
	// Strict refuses unknown fields, as kubectl apply does.
	Strict bool
}

// The formats of what people write, and of what a cluster has printed.
var (
	Written = Format{MaxBytes: 4 << 20, Strict: true}
	Printed = Format{MaxBytes: 32 << 20}
)

// ReadFile is Read for a path, which is - for stdin.
func (o *Objects) ReadFile(path string, stdin io.Reader, format Format, namespace string) error {
	if path == "-" {
		return o.Read(NameOf(path), stdin, format, namespace)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return o.Read(path, file, format, namespace)
}

// NameOf is what messages call a path.
func NameOf(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// Read adds a file's objects. Those without a namespace get the given one.
func (o *Objects) Read(name string, file io.Reader, format Format, namespace string) error {
	text, err := textfile.Read(file, format.MaxBytes)
	if errors.Is(err, textfile.ErrTooLarge) {
		return fmt.Errorf("%s is larger than %d MiB, which is the limit; leave out some objects", name, format.MaxBytes>>20)
	} else if err != nil {
		return err
	}
	// Of two lists that were printed into one file, the parser would keep the second.
	for document := range bytes.SplitSeq(append([]byte("\n"), text...), []byte("\n---")) {
		if !format.Strict && bytes.Count(document, []byte("\nkind:")) > 1 {
			return fmt.Errorf("%s has two kinds in one document; put a line of --- between its objects", name)
		}
	}
	documents, d := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096), decoder{o, format.Strict, namespace}
	var repeated []string
	for number := 1; ; number++ {
		var document json.RawMessage
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && format.Strict {
			var keys []string
			document, keys, err = withoutRepeats(document)
			repeated = append(repeated, keys...)
		}
		if err != nil {
			return fmt.Errorf("%s, document %d: %w%s", name, number, err, pastingHint(text))
		}
		if err := d.add(document, nil); err != nil {
			return fmt.Errorf("%s, document %d: %w", name, number, err)
		}
	}
	if format.Strict && len(repeated) == 0 {
		repeated = repeatsInYAML(text)
	}
	o.warnOfRepeats(name, repeated)
	return nil
}

// pastingHint names what the YAML parser calls a character that cannot start a token, or the like.
func pastingHint(text []byte) string {
	switch {
	case bytes.Contains(text, []byte("```")):
		return "; remove the lines of ```"
	case bytes.Contains(text, []byte("{{")):
		return "; if this is a chart's template, pipe in the output of helm template"
	case bytes.Contains(text, []byte("\u00a0")):
		return "; replace the file's no-break spaces with plain ones"
	case bytes.Contains(text, []byte("\n\t")):
		return "; indent YAML with spaces, not tabs"
	}
	return ""
}
