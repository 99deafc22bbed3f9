package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
)

// kubectl reads each document into a map before the API server sees it, so the last
// value of a repeated key replaces the others whole (cli-runtime's StreamVisitor).

// mostRepeats keeps the warnings about one file short.
const mostRepeats = 10

// withoutRepeats does that for JSON, and describes the keys.
func withoutRepeats(document json.RawMessage) (_ json.RawMessage, keys []string, _ error) {
	var tree any
	faults, err := strictjson.UnmarshalStrict(document, &tree, strictjson.DisallowDuplicateFields)
	if err != nil || len(faults) == 0 {
		// What cannot be read is reported with the object's name, later.
		return document, nil, nil
	}
	for _, fault := range faults {
		if field, ok := errors.AsType[strictjson.FieldError](fault); ok {
			keys = append(keys, fmt.Sprintf("the key %s is repeated", field.FieldPath()))
		}
	}
	document, err = json.Marshal(tree)
	return document, keys, err
}

// repeatsInYAML describes the keys that the conversion to JSON has dropped.
func repeatsInYAML(text []byte) (keys []string) {
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if documents.Decode(&document) != nil {
			return keys
		}
		for _, root := range document.Content {
			keys = append(keys, repeatsUnder(root, true)...)
		}
	}
}

func repeatsUnder(node *yaml.Node, isRoot bool) (keys []string) {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 || child.Tag == "!!merge" {
			keys = append(keys, repeatsUnder(child, false)...)
			continue
		}
		if line, seen := lines[child.Value]; seen {
			key := fmt.Sprintf("the key %s of line %d is repeated in line %d", child.Value, line, child.Line)
			if isRoot && child.Value == "kind" {
				key += " (if these are two objects, put a line of --- between them)"
			}
			keys = append(keys, key)
		}
		lines[child.Value] = child.Line
	}
	return keys
}

func (o *Objects) warnOfRepeats(file string, keys []string) {
	for _, key := range keys[:min(len(keys), mostRepeats)] {
		o.Warnings = append(o.Warnings, fmt.Sprintf("%s: %s; only its last value counts, as in kubectl apply", file, key))
	}
	if more := len(keys) - mostRepeats; more > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf("%s: %d more keys are repeated", file, more))
	}
}
