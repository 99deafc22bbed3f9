package explain

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// comparison sets an attribute or a capacity against a constant.
type comparison struct {
	key
	// at is all of it, subject reads the key, and constant gives the value.
	at, subject, constant ast.Expr
	// operator is as if the key came first. It may be a method, such as contains.
	operator string
	value    string
	// written is the type that the constant has.
	written valueType
	// byMethod says that compareTo or the like does the comparing.
	byMethod bool
	// negated says that it stands under a !, and so asks for the opposite.
	negated bool
}

var (
	mirrored      = map[string]string{"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
	orderMethods  = map[string]string{"isGreaterThan": ">", "isLessThan": "<"}
	stringMethods = []string{"contains", "startsWith", "endsWith", "matches", anyCase}
)

// anyCase is the operator of a method on a string whose letter case has been changed.
const anyCase = "anyCase"

func isMethod(e ast.Expr, name string) bool { return isCall(e, name) && len(e.AsCall().Args()) == 1 }

func (c clause) comparisons() (found []comparison) {
	negated := map[int64]bool{}
	visit(c.Expr, func(e ast.Expr) {
		if isCall(e, operators.LogicalNot) {
			visit(e.AsCall().Args()[0], func(inner ast.Expr) { negated[inner.ID()] = true })
		}
		add := func(subject ast.Expr, operator string, constant ast.Expr, byMethod bool) {
			if slices.Contains(stringMethods, operator) && (isCall(subject, "lowerAscii") || isCall(subject, "upperAscii")) {
				subject, operator = subject.AsCall().Target(), anyCase
			}
			path, rooted := pathOf(subject, c.bindings)
			k, isKey := keyAt(path)
			if value, written := constantOf(constant); rooted && isKey && written != "" && !hugeExponent.MatchString(strconv.Quote(value)) {
				found = append(found, comparison{k, e, subject, constant, operator, value, written, byMethod, negated[e.ID()]})
			}
		}
		call := e.AsCall()
		function, args := call.FunctionName(), call.Args()
		switch operator, _ := operators.FindReverse(function); {
		case mirrored[operator] != "" && isMethod(args[0], "compareTo") && args[1].AsLiteral() == types.IntZero:
			add(args[0].AsCall().Target(), operator, args[0].AsCall().Args()[0], true)
		case operator == "==" && isMethod(args[0], "compareTo") && args[1].AsLiteral() == types.IntOne:
			add(args[0].AsCall().Target(), ">", args[0].AsCall().Args()[0], true)
		case function == operators.LogicalNot && isMethod(args[0], "isLessThan"):
			add(args[0].AsCall().Target(), ">=", args[0].AsCall().Args()[0], true)
		case mirrored[operator] != "":
			add(args[0], operator, args[1], false)
			add(args[1], mirrored[operator], args[0], false)
		case function == operators.In:
			for _, element := range args[1].AsList().Elements() {
				add(args[0], "in", element, false)
			}
		case len(args) != 1:
		case orderMethods[function] != "":
			add(call.Target(), orderMethods[function], args[0], true)
		case slices.Contains(stringMethods, function):
			add(call.Target(), function, args[0], true)
		}
	})
	return found
}

// constantOf returns no type for an expression that is not a constant.
func constantOf(e ast.Expr) (string, valueType) {
	for function, t := range map[string]valueType{"quantity": quantityType, "semver": versionType} {
		if args := e.AsCall().Args(); isCall(e, function) && len(args) == 1 && args[0].Kind() == ast.LiteralKind {
			return fmt.Sprint(args[0].AsLiteral()), t
		}
	}
	switch value := e.AsLiteral().(type) {
	case types.String:
		return string(value), stringType
	case types.Int, types.Double:
		return fmt.Sprint(value), intType
	case types.Bool:
		return fmt.Sprint(value), boolType
	}
	return "", ""
}

// rewritten spells the comparison rightly for a type, with an operator and a value.
func (c comparison) rewritten(t valueType, operator, value string) string {
	if t == quantityType || t == versionType {
		return fmt.Sprintf("%s.compareTo(%s) %s 0", spell(c.subject), t.literal(value), operator)
	}
	return fmt.Sprintf("%s %s %s", spell(c.subject), operator, t.literal(value))
}

func (c comparison) isEquality() bool { return c.operator == "==" || c.operator == "in" }

func (c comparison) isMinimum() bool { return c.operator == ">=" || c.operator == ">" }
