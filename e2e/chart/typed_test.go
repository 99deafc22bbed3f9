package chart

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

type schema struct{ Properties map[string]schema }

func (s schema) paths(prefix string) (paths []string) {
	for name, property := range s.Properties {
		if property.Properties == nil {
			paths = append(paths, prefix+name)
		}
		paths = append(paths, property.paths(prefix+name+".")...)
	}
	return paths
}

func allPaths(t *testing.T) []string {
	text, err := os.ReadFile(chartDir + "/values.schema.json")
	testcheck.Must(t, err)
	var root schema
	testcheck.Must(t, json.Unmarshal(text, &root))
	return root.paths("")
}

func everywhere(paths []string, value any) values {
	v := values{}
	for _, path := range paths {
		v[path] = value
	}
	return v
}

// shapes are the ways in which a value may hold a string.
var shapes = []func(string) any{
	func(s string) any { return s },
	func(s string) any { return "/" + s },
	func(s string) any { return s + ".example.com" },
	func(s string) any { return "example.com/" + s },
	func(s string) any { return []string{s} },
	func(s string) any { return map[string]string{"7": s} },
	func(s string) any { return []map[string]string{{"key": s}} },
}

// Where a harmless word would stand in the objects, an awkward one must stand, and nothing else may differ.
func TestEveryStringIsRenderedAsTypedOrRefused(t *testing.T) {
	const harmless = "zqzq"
	paths, base := allPaths(t), everything
	shapeOf := map[string]func(string) any{}
	for _, shape := range shapes {
		admitted, _ := admit(t, base, everywhere(paths, shape(harmless)))
		for path := range admitted {
			shapeOf[path] = shape
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return shapeOf[path] != nil })
	}
	if len(shapeOf) < 30 {
		t.Fatalf("only %v take a word", slices.Sorted(maps.Keys(shapeOf)))
	}
	for _, awkward := range []string{
		"20261229", "1.10", "1e3", "010", "true", "no", "null", "~", `a"b`, "a'b", `a\nb`, "a\nb: c", "a\n---\nb\n\n", "a: b #c", "a,b]}", " *a ", "{{ .a }}", "<no value>", "é\u2028",
	} {
		t.Run(awkward, func(t *testing.T) {
			t.Parallel()
			tried, reference := everywhere(paths, awkward), values{}
			for path, shape := range shapeOf {
				tried[path] = shape(awkward)
			}
			admitted, got := admit(t, base, tried)
			for path := range admitted {
				if shapeOf[path] != nil {
					reference[path] = shapeOf[path](harmless)
				} else if path != "simulator.driver" {
					t.Errorf("%s is admitted", path)
				}
			}
			want := render(t, base.with(reference))
			if len(got) != len(want) {
				t.Fatalf("got %d objects, want %d", len(got), len(want))
			}
			// The checksum of the scheduler's configuration follows its text.
			respell := func(key, text string) string {
				if key == "kerf.dev/config" {
					return ""
				}
				return strings.ReplaceAll(text, harmless, awkward)
			}
			for i := range want {
				if diff := cmp.Diff(mapStrings("", want[i].Object, respell), mapStrings("", got[i].Object, respell)); diff != "" {
					t.Errorf("%s %s (-want +got):\n%s", want[i].GetKind(), want[i].GetName(), diff)
				}
			}
		})
	}
}

func TestATagThatYAMLTookForANumberIsRefused(t *testing.T) {
	t.Parallel()
	for _, tag := range []string{"20261229", "1.10", "1.0", "0123456", "true"} {
		want := "put the tag in quotes"
		if tag == "true" {
			want = "/image/tag"
		}
		if _, err := template(t, chartDir, "image: {tag: "+tag+"}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", tag, err)
		}
	}
	for _, tag := range []string{"20261229", "1.10", "0"} {
		if got := podsOf(t, render(t, nil, "--set=image.tag="+tag))["kerf-plugin"].Spec.Containers[0].Image; got != "localhost/kerf:"+tag {
			t.Errorf("--set image.tag=%s gives %s", tag, got)
		}
	}
}

func TestLargeNumbersKeepTheirDigits(t *testing.T) {
	t.Parallel()
	base := everything.with(values{"simulator.enabled": true})
	paths := slices.DeleteFunc(allPaths(t), func(path string) bool { return path == "image.tag" })
	admitted, _ := admit(t, base, everywhere(paths, 20261229))
	manifests, err := template(t, chartDir, base.with(admitted).file(t))
	testcheck.Must(t, err)
	if got := strings.Count(manifests, "20261229"); got != len(admitted) || got == 0 {
		t.Errorf("the number appears %d times for %v", got, admitted)
	}
}
