package celexpr_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
)

// Cases write A for a domain's attributes.
const attributes = `device.attributes["d"]`

func clausesOf(selector string) []celexpr.Clause {
	return celexpr.ClausesOf(celexpr.Parse(strings.ReplaceAll(selector, "A", attributes)))
}

func TestClauses(t *testing.T) {
	type clause struct{ Standalone, Removed string }
	for name, c := range map[string]struct {
		selector string
		want     []clause
	}{
		"or is one clause": {"x || y", []clause{{"x || y", ""}}},
		"and":              {"x && y && z", []clause{{"x", "y && z"}, {"y", "x && z"}, {"z", "x && y"}}},
		"inside cel.bind":  {"cel.bind(v, 1, x && y)", []clause{{"cel.bind(v, 1, x)", "cel.bind(v, 1, y)"}, {"cel.bind(v, 1, y)", "cel.bind(v, 1, x)"}}},
	} {
		var got []clause
		for _, part := range clausesOf(c.selector) {
			got = append(got, clause{part.Standalone(), part.Removed()})
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestComparisonsAndInputs(t *testing.T) {
	type reading struct{ Comparisons, Inputs []string }
	for name, c := range map[string]struct {
		selector string
		want     reading
	}{
		"constant first":   {"3 < A.n", reading{[]string{"n > number 3"}, []string{"n"}}},
		"compareTo":        {`A.v.compareTo(semver("9.0.0")) >= 0`, reading{[]string{"v >= version 9.0.0"}, []string{"v"}}},
		"list":             {`A.s in ["x", "y"]`, reading{[]string{"s in string x", "s in string y"}, []string{"s"}}},
		"negated":          {`!A.s.contains("x")`, reading{[]string{"not s contains string x"}, []string{"s"}}},
		"through cel.bind": {"cel.bind(a, A, a.n == 1)", reading{[]string{"n == number 1"}, []string{"n"}}},
		"reads a capacity": {`A.n == 1 || device.capacity["d"].m == A.n`, reading{[]string{"n == number 1"}, nil}},
		"huge exponent":    {`A.q == quantity("1e999")`, reading{nil, []string{"q"}}},
	} {
		var got reading
		clause := clausesOf(c.selector)[0]
		for _, x := range clause.Comparisons() {
			text := fmt.Sprintf("%s %s %s %s", x.Name, x.Operator, x.Written, x.Value)
			if x.Negated {
				text = "not " + text
			}
			got.Comparisons = append(got.Comparisons, text)
		}
		for _, key := range celexpr.InputsOf(clause) {
			got.Inputs = append(got.Inputs, key.Name)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
