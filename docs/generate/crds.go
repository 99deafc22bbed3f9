package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// kubernetesFields have types that Kubernetes documents.
var kubernetesFields = []string{"conditions", "nodeSelector"}

func writeCRDs(w io.Writer) error {
	paths, err := filepath.Glob(filepath.Join(chartDir, "files", "crds", "*.yaml"))
	if err != nil {
		return err
	}
	fmt.Fprint(w, "# Custom resources\n")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var crd apiextensions.CustomResourceDefinition
		if err := yaml.Unmarshal(text, &crd); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		for _, version := range crd.Spec.Versions {
			schema := version.Schema.OpenAPIV3Schema
			fmt.Fprintf(w, "\n## %s\n\n`%s/%s`, with the scope %s. %s\n\n| Field | Type | Meaning |\n|---|---|---|\n",
				crd.Spec.Names.Kind, crd.Spec.Group, version.Name, crd.Spec.Scope, schema.Description)
			table := fieldTable{w: w, firstOfType: map[string]string{}}
			table.write("spec", schema.Properties["spec"])
			table.write("status", schema.Properties["status"])
		}
	}
	return nil
}

type fieldTable struct {
	w io.Writer
	// firstOfType has the path at which a list of fields was written, so that it is written once.
	firstOfType map[string]string
}

func (t fieldTable) write(parent string, schema apiextensions.JSONSchemaProps) {
	if schema.Items != nil {
		parent, schema = parent+"[]", *schema.Items.Schema
	}
	names := slices.Sorted(maps.Keys(schema.Properties))
	if first, written := t.firstOfType[strings.Join(names, ",")]; written && len(names) > 0 {
		writeRow(t.w, "`"+parent+".*`", "", "As in `"+first+"`.")
		return
	}
	t.firstOfType[strings.Join(names, ",")] = parent
	for _, name := range names {
		field := schema.Properties[name]
		writeRow(t.w, "`"+parent+"."+name+"`", typeOf(field), field.Description)
		if !slices.Contains(kubernetesFields, name) {
			t.write(parent+"."+name, field)
		}
	}
}

func typeOf(field apiextensions.JSONSchemaProps) string {
	var text string
	switch {
	case field.Items != nil:
		text = "list of " + typeOf(*field.Items.Schema)
	case field.XIntOrString:
		text = "quantity"
	case len(field.Enum) > 0:
		values := make([]string, len(field.Enum))
		for i, value := range field.Enum {
			values[i] = "`" + strings.Trim(string(value.Raw), `"`) + "`"
		}
		text = strings.Join(values, ", ")
	default:
		text = field.Type
	}
	if field.Minimum != nil {
		text += fmt.Sprint(", at least ", *field.Minimum)
	}
	if field.Maximum != nil {
		text += fmt.Sprint(", at most ", *field.Maximum)
	}
	if field.MaxItems != nil {
		text += fmt.Sprintf(", up to %d items", *field.MaxItems)
	}
	if field.Default != nil {
		text += fmt.Sprintf(", by default `%s`", field.Default.Raw)
	}
	return text
}
