package explain

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/cli/spelling"
)

// slip is a mistake in a selector, and the selector without it.
type slip struct{ cause, selector string }

var (
	curlyQuotes = strings.NewReplacer("“", `"`, "”", `"`, "‘", "'", "’", "'", "\u00a0", " ")
	loneEquals  = regexp.MustCompile(`([^=!<>])=([^=])`)
	bareAmount  = regexp.MustCompile(`([=<>]\s*)(\d[\d.]*[A-Za-z][\w.+]*)`)
	wordAnd     = regexp.MustCompile(`(?i)\s+and\s+`)
	wordOr      = regexp.MustCompile(`(?i)\s+or\s+`)
)

// syntaxSlip mends an expression that cannot be parsed.
func syntaxSlip(expression string) (slip, bool) {
	var causes []string
	mend := func(cause, mended string) {
		if mended != expression && parse(expression) == nil {
			causes, expression = append(causes, cause), mended
		}
	}
	mend("CEL needs straight quotes and plain spaces.", curlyQuotes.Replace(expression))
	mend("CEL compares with ==, not =.", loneEquals.ReplaceAllString(expression, "$1==$2"))
	mend("CEL joins terms with && and ||.", wordOr.ReplaceAllString(wordAnd.ReplaceAllString(expression, " && "), " || "))
	mend("A value with a unit needs quotes.", bareAmount.ReplaceAllString(expression, `$1"$2"`))
	return slip{strings.Join(causes, " "), expression}, len(causes) > 0 && parse(expression) != nil
}

// bareSlip finds an attribute or a capacity that is written as if it were a variable.
func (w *World) bareSlip(c clause) (found slip, is bool) {
	refused := fmt.Sprint(w.compile(c.standalone()).refused)
	visit(c.Expr, func(e ast.Expr) {
		if is || !strings.Contains(refused, "undeclared reference to '"+e.AsIdent()+"'") {
			return
		}
		if meant, near := w.nearestKey(key{name: e.AsIdent()}); near {
			found, is = slip{fmt.Sprintf("%s is read as %s.", meant.name, meant), c.replacing(e, meant.String())}, true
		}
	})
	return found, is
}

// nameSlip finds a name that no device has.
func (w *World) nameSlip(c clause) (slip, bool) {
	for _, path := range c.paths() {
		table, last := path[0], path[len(path)-1]
		if fields := []string{attributes, capacity, "driver", "allowMultipleAllocations"}; !slices.Contains(fields, table.name) {
			if nearest, found := spelling.Nearest(strings.Replace(table.name, "ies", "y", 1), fields); found {
				return slip{fmt.Sprintf("device has no field %s: it is %s.", table.name, nearest), c.replacing(table.at, table.renamed(nearest))}, true
			}
		}
		k, complete := keyAt(path)
		if !complete {
			k = key{table: table.name, name: last.name[strings.LastIndex(last.name, "/")+1:]}
		}
		meant, found := w.nearestKey(k)
		if w.vocabulary[k] != "" || !found || len(path) == 1 && slices.Contains([]string{attributes, capacity, "driver"}, k.name) {
			continue
		}
		switch {
		case !complete:
			return slip{fmt.Sprintf("%s is read as %s.", meant.name, meant), c.replacing(last.at, meant.String())}, true
		case meant.table != k.table:
			kind := map[string]string{attributes: "an attribute, not a capacity", capacity: "a capacity, not an attribute"}[meant.table]
			return slip{fmt.Sprintf("%s is %s.", meant.name, kind), c.replacing(last.at, meant.String())}, true
		case meant.domain == k.domain:
			return slip{fmt.Sprintf("No device has %s: it is spelt %s.", k.name, meant.name), c.replacing(last.at, last.renamed(meant.name))}, true
		case w.isDomain(k.domain):
			return slip{fmt.Sprintf("%s is in the domain %s.", meant.name, meant.domain), c.replacing(last.at, meant.String())}, true
		default:
			return slip{fmt.Sprintf("No device has the domain %s: it is %s.", k.domain, meant.domain), c.replacing(path[1].at, path[1].renamed(meant.domain))}, true
		}
	}
	return slip{}, false
}

func (w *World) isDomain(domain string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(w.vocabulary)), func(k key) bool { return k.domain == domain })
}

// typeSlip finds a value that is compared as what it is not.
func (w *World) typeSlip(c clause) (slip, bool) {
	for _, x := range c.comparisons() {
		t := w.vocabulary[x.key]
		value, valid := normal(t, x.name, x.value)
		ordered, comparing := t == quantityType || t == versionType, mirrored[x.operator] != ""
		cause := fmt.Sprintf("%s is a %s, not a %s.", x.name, t, x.written)
		switch {
		case !valid:
			continue
		case x.written != t:
		case value != x.value:
			cause = fmt.Sprintf("The %s %s is written %s.", t, x.value, value)
		case ordered && comparing && !x.byMethod && x.operator != "==" && x.operator != "!=":
			cause = fmt.Sprintf("%s is a %s, which is compared with compareTo, not with %s.", x.name, t, x.operator)
		case t == intType && x.byMethod && comparing:
			cause = fmt.Sprintf("%s is a plain number, which is compared with %s.", x.name, x.operator)
		default:
			continue
		}
		if comparing {
			return slip{cause, c.replacing(x.at, x.rewritten(t, x.operator, value))}, true
		} else if x.operator == "in" {
			return slip{cause, c.replacing(x.constant, t.literal(value))}, true
		}
	}
	return slip{}, false
}

var (
	amountWithUnit = regexp.MustCompile(`(?i)^([\d.]+) ?([kmgt])(i?)b?$`)
	looseVersion   = regexp.MustCompile(`^v?0*(\d+)(?:\.0*(\d+))?(?:\.0*(\d+))?$`)
)

// normal writes a value as its type demands, if it can tell how.
func normal(t valueType, name, value string) (string, bool) {
	switch t {
	case quantityType:
		if n, err := strconv.ParseFloat(value, 64); err == nil && name == "memory" && n > 0 && n < 1<<20 {
			// nvidia-smi and the nodes' labels count in MiB.
			return value + map[bool]string{true: "Gi", false: "Mi"}[n < 1024], true
		}
		if _, err := resource.ParseQuantity(value); err == nil {
			return value, true
		}
		if m := amountWithUnit.FindStringSubmatch(value); m != nil {
			return m[1] + strings.ToUpper(m[2]) + strings.ToLower(m[3]), true
		}
	case versionType:
		if m := looseVersion.FindStringSubmatch(value); m != nil {
			return fmt.Sprintf("%s.%01s.%01s", m[1], m[2], m[3]), true
		}
	case intType:
		_, err := strconv.ParseFloat(value, 64)
		return value, err == nil
	case boolType:
		b, err := strconv.ParseBool(value)
		return strconv.FormatBool(b), err == nil
	case stringType:
		return value, true
	}
	return "", false
}

// valueSlip finds a string that no device has, and that is close to one that some have.
func (w *World) valueSlip(c clause, pool selection) (slip, bool) {
	for _, x := range c.comparisons() {
		if w.vocabulary[x.key] != stringType || x.written != stringType || x.value == "" {
			continue
		}
		values, lower := w.valuesOf(w.everythingOn(w.nodes), x.key), strings.ToLower(x.value)
		within := slices.DeleteFunc(w.valuesOf(pool, x.key), func(v string) bool { return !strings.Contains(strings.ToLower(v), lower) })
		nearest, near := spelling.Nearest(strings.TrimPrefix(lower, "mig-"), values)
		if x.name == "productName" || x.name == "profile" {
			// A letter or two make another product or profile.
			near = near && spelling.Same(strings.TrimPrefix(lower, "mig-"), nearest)
		}
		switch {
		case x.isEquality() && slices.Contains(values, x.value):
		case x.isEquality() && near:
			return slip{fmt.Sprintf("No device has the %s %q: it is spelt %q.", x.name, x.value, nearest), c.replacing(x.constant, strconv.Quote(nearest))}, true
		case len(within) == 0 || x.name == "profile":
		case x.operator == "==" || x.operator == "startsWith" || x.operator == "endsWith" || x.operator == "contains" || x.operator == "matches":
			start := strings.Index(strings.ToLower(within[0]), lower)
			part := within[0][start:min(len(within[0]), start+len(lower))]
			if x.operator != "contains" && x.operator != "matches" || part != x.value {
				cause := fmt.Sprintf("The %s is %q, in full and with that letter case.", x.name, within[0])
				return slip{cause, c.replacing(x.at, fmt.Sprintf("%s.contains(%q)", spell(x.subject), part))}, true
			}
		}
	}
	return slip{}, false
}
