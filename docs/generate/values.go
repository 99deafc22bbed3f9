package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func writeValues(w io.Writer) error {
	text, err := os.ReadFile(filepath.Join(chartDir, "values.yaml"))
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	fmt.Fprint(w, "# Chart values\n\n`helm/kerf` has no required value, and its schema refuses unknown ones.\n\n| Value | Default | Meaning |\n|---|---|---|\n")
	return writeValuesUnder(w, "", document.Content[0])
}

// writeValuesUnder takes a key with a comment for a value, and one without for a group of values.
func writeValuesUnder(w io.Writer, prefix string, group *yaml.Node) (err error) {
	if group.Kind != yaml.MappingNode || len(group.Content) == 0 {
		return fmt.Errorf("the value %s has no comment in values.yaml", strings.TrimSuffix(prefix, "."))
	}
	for pair := range slices.Chunk(group.Content, 2) {
		key, value := pair[0], pair[1]
		if key.HeadComment == "" {
			err = errors.Join(err, writeValuesUnder(w, prefix+key.Value+".", value))
			continue
		}
		inline, marshalErr := yaml.Marshal(onOneLine(value))
		err = errors.Join(err, marshalErr)
		writeRow(w, "`"+prefix+key.Value+"`", "`"+strings.TrimSpace(string(inline))+"`", strings.ReplaceAll(key.HeadComment, "# ", ""))
	}
	return err
}

func onOneLine(node *yaml.Node) *yaml.Node {
	node.HeadComment = ""
	if node.Kind != yaml.ScalarNode {
		node.Style = yaml.FlowStyle
	}
	for _, child := range node.Content {
		onOneLine(child)
	}
	return node
}
