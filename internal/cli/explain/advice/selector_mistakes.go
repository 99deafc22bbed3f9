package advice

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/cli/spelling"
)

// mistake is a mistake in a selector, and the selector without it.
type mistake struct{ cause, selector string }

var (
	curlyQuotes = strings.NewReplacer("“", `"`, "”", `"`, "‘", "'", "’", "'", "\u00a0", " ")
	loneEquals  = regexp.MustCompile(`([^=!<>])=([^=])`)
	bareAmount  = regexp.MustCompile(`([=<>]\s*)(\d[\d.]*[A-Za-z][\w.+]*)`)
	wordAnd     = regexp.MustCompile(`(?i)\s+and\s+`)
	wordOr      = regexp.MustCompile(`(?i)\s+or\s+`)
)

// syntaxMistake mends an expression that cannot be parsed.
func syntaxMistake(expression string) (mistake, bool) {
	var causes []string
	mend := func(cause, mended string) {
		if mended != expression && celexpr.Parse(expression) == nil {
			causes, expression = append(causes, cause), mended
		}
	}
	mend("CEL needs straight quotes and plain spaces.", curlyQuotes.Replace(expression))
	mend("CEL compares with ==, not =.", loneEquals.ReplaceAllString(expression, "$1==$2"))
	mend("CEL joins terms with && and ||.", wordOr.ReplaceAllString(wordAnd.ReplaceAllString(expression, " && "), " || "))
	mend("A value with a unit needs quotes.", bareAmount.ReplaceAllString(expression, `$1"$2"`))
	return mistake{strings.Join(causes, " "), expression}, len(causes) > 0 && celexpr.Parse(expression) != nil
}

// variableMistake finds an attribute or a capacity that is written as if it were a variable.
func (ad *advisor) variableMistake(c celexpr.Clause) (found mistake, is bool) {
	refused := fmt.Sprint(ad.CompileError(c.Standalone()))
	celexpr.Visit(c.Expr, func(e ast.Expr) {
		if is || !strings.Contains(refused, "undeclared reference to '"+e.AsIdent()+"'") {
			return
		}
		if meant, near := ad.nearestKey(celexpr.Key{Name: e.AsIdent()}); near {
			found, is = mistake{fmt.Sprintf("%s is read as %s.", meant.Name, meant), c.Replacing(e, meant.String())}, true
		}
	})
	return found, is
}

// nameMistake finds a name that no device has.
func (ad *advisor) nameMistake(c celexpr.Clause) (mistake, bool) {
	for _, path := range c.Paths() {
		field, last := path[0], path[len(path)-1]
		if fields := []string{celexpr.Attributes, celexpr.Capacity, "driver", "allowMultipleAllocations"}; !slices.Contains(fields, field.Name) {
			if nearest, found := spelling.Nearest(strings.Replace(field.Name, "ies", "y", 1), fields); found {
				return mistake{fmt.Sprintf("device has no field %s: it is %s.", field.Name, nearest), c.Replacing(field.At, field.Renamed(nearest))}, true
			}
		}
		k, complete := celexpr.KeyAt(path)
		if !complete {
			k = celexpr.Key{Field: field.Name, Name: last.Name[strings.LastIndex(last.Name, "/")+1:]}
		}
		meant, found := ad.nearestKey(k)
		if ad.KeyTypes[k] != "" || !found || len(path) == 1 && slices.Contains([]string{celexpr.Attributes, celexpr.Capacity, "driver"}, k.Name) {
			continue
		}
		switch {
		case !complete:
			return mistake{fmt.Sprintf("%s is read as %s.", meant.Name, meant), c.Replacing(last.At, meant.String())}, true
		case meant.Field != k.Field:
			kind := map[string]string{celexpr.Attributes: "an attribute, not a capacity", celexpr.Capacity: "a capacity, not an attribute"}[meant.Field]
			return mistake{fmt.Sprintf("%s is %s.", meant.Name, kind), c.Replacing(last.At, meant.String())}, true
		case meant.Domain == k.Domain:
			return mistake{fmt.Sprintf("No device has %s: it is spelt %s.", k.Name, meant.Name), c.Replacing(last.At, last.Renamed(meant.Name))}, true
		case slices.ContainsFunc(slices.Collect(maps.Keys(ad.KeyTypes)), func(known celexpr.Key) bool { return known.Domain == k.Domain }):
			return mistake{fmt.Sprintf("%s is in the domain %s.", meant.Name, meant.Domain), c.Replacing(last.At, meant.String())}, true
		default:
			return mistake{fmt.Sprintf("No device has the domain %s: it is %s.", k.Domain, meant.Domain), c.Replacing(path[1].At, path[1].Renamed(meant.Domain))}, true
		}
	}
	return mistake{}, false
}

// typeMistake finds a value that is compared as what it is not.
func (ad *advisor) typeMistake(c celexpr.Clause) (mistake, bool) {
	for _, x := range c.Comparisons() {
		t := ad.KeyTypes[x.Key]
		value, valid := normalize(t, x.Name, x.Value)
		ordered, comparing := t == celexpr.QuantityType || t == celexpr.VersionType, celexpr.Mirrored[x.Operator] != ""
		cause := fmt.Sprintf("%s is a %s, not a %s.", x.Name, t, x.Written)
		switch {
		case !valid:
			continue
		case x.Written != t:
		case value != x.Value:
			cause = fmt.Sprintf("The %s %s is written %s.", t, x.Value, value)
		case ordered && comparing && !x.ByMethod && x.Operator != "==" && x.Operator != "!=":
			cause = fmt.Sprintf("%s is a %s, which is compared with compareTo, not with %s.", x.Name, t, x.Operator)
		case t == celexpr.IntType && x.ByMethod && comparing:
			cause = fmt.Sprintf("%s is a plain number, which is compared with %s.", x.Name, x.Operator)
		default:
			continue
		}
		if comparing {
			return mistake{cause, c.Replacing(x.At, x.Rewritten(t, x.Operator, value))}, true
		} else if x.Operator == "in" {
			return mistake{cause, c.Replacing(x.Constant, t.Literal(value))}, true
		}
	}
	return mistake{}, false
}

var (
	amountWithUnit = regexp.MustCompile(`(?i)^([\d.]+) ?([kmgt])(i?)b?$`)
	looseVersion   = regexp.MustCompile(`^v?0*(\d+)(?:\.0*(\d+))?(?:\.0*(\d+))?$`)
)

// normalize writes a value as its type demands, if it can tell how.
func normalize(t celexpr.ValueType, name, value string) (string, bool) {
	switch t {
	case celexpr.QuantityType:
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
	case celexpr.VersionType:
		if m := looseVersion.FindStringSubmatch(value); m != nil {
			return fmt.Sprintf("%s.%01s.%01s", m[1], m[2], m[3]), true
		}
	case celexpr.IntType:
		_, err := strconv.ParseFloat(value, 64)
		return value, err == nil
	case celexpr.BoolType:
		b, err := strconv.ParseBool(value)
		return strconv.FormatBool(b), err == nil
	case celexpr.StringType:
		return value, true
	}
	return "", false
}

// valueMistake finds a string that no device has, and that is close to one that some have.
func (ad *advisor) valueMistake(c celexpr.Clause, pool explain.Selection) (mistake, bool) {
	for _, x := range c.Comparisons() {
		if ad.KeyTypes[x.Key] != celexpr.StringType || x.Written != celexpr.StringType || x.Value == "" {
			continue
		}
		values, lower := ad.ValuesOf(ad.AllDevices(), x.Key), strings.ToLower(x.Value)
		within := slices.DeleteFunc(ad.ValuesOf(pool, x.Key), func(v string) bool { return !strings.Contains(strings.ToLower(v), lower) })
		nearest, near := spelling.Nearest(strings.TrimPrefix(lower, "mig-"), values)
		if x.Name == "productName" || x.Name == "profile" {
			// A letter or two make another product or profile.
			near = near && spelling.Same(strings.TrimPrefix(lower, "mig-"), nearest)
		}
		switch {
		case x.IsEquality() && slices.Contains(values, x.Value):
		case x.IsEquality() && near:
			return mistake{fmt.Sprintf("No device has the %s %q: it is spelt %q.", x.Name, x.Value, nearest), c.Replacing(x.Constant, strconv.Quote(nearest))}, true
		case len(within) == 0 || x.Name == "profile":
		case x.Operator == "==" || x.Operator == "startsWith" || x.Operator == "endsWith" || x.Operator == "contains" || x.Operator == "matches":
			start := strings.Index(strings.ToLower(within[0]), lower)
			part := within[0][start:min(len(within[0]), start+len(lower))]
			if x.Operator != "contains" && x.Operator != "matches" || part != x.Value {
				cause := fmt.Sprintf("The %s is %q, in full and with that letter case.", x.Name, within[0])
				return mistake{cause, c.Replacing(x.At, fmt.Sprintf("%s.contains(%q)", celexpr.Format(x.Operand), part))}, true
			}
		}
	}
	return mistake{}, false
}

// nearestKey finds the key with the most similar name, in any field and domain.
func (ad *advisor) nearestKey(k celexpr.Key) (celexpr.Key, bool) {
	byName := map[string]celexpr.Key{}
	for known := range ad.KeyTypes {
		if _, taken := byName[known.Name]; !taken || known.Field == k.Field {
			byName[known.Name] = known
		}
	}
	names := slices.Collect(maps.Keys(byName))
	name, found := spelling.Nearest(k.Name, names)
	if !found {
		name, found = spelling.Completed(formPrefix.ReplaceAllString(k.Name, ""), names)
	}
	return byName[name], found
}

var formPrefix = regexp.MustCompile(`(?i)^(gpu|mig)`)
