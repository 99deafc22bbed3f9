package celexpr

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// Comparison sets an attribute or a capacity against a constant.
type Comparison struct {
	Key
	// At is all of it, Operand reads the key, and Constant gives the value.
	At, Operand, Constant ast.Expr
	// Operator is as if the key came first. It may be a method, such as contains.
	Operator string
	Value    string
	// Written is the type that the constant has.
	Written ValueType
	// ByMethod says that compareTo or the like does the comparing.
	ByMethod bool
	// Negated says that it stands under a !, and so asks for the opposite.
	Negated bool
}

var (
	// Mirrored gives for each comparing operator the one that has its operands swapped.
	Mirrored     = map[string]string{"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
	orderMethods = map[string]string{"isGreaterThan": ">", "isLessThan": "<"}
	// StringMethods are the operators that test a part of a string.
	StringMethods = []string{"contains", "startsWith", "endsWith", "matches", anyCase}
)

// anyCase is the operator of a method on a string whose letter case has been changed.
const anyCase = "anyCase"

func isMethod(e ast.Expr, name string) bool { return isCall(e, name) && len(e.AsCall().Args()) == 1 }

// Comparisons lists where the clause compares a key with a constant.
func (c Clause) Comparisons() (found []Comparison) {
	negated := map[int64]bool{}
	Visit(c.Expr, func(e ast.Expr) {
		if isCall(e, operators.LogicalNot) {
			Visit(e.AsCall().Args()[0], func(inner ast.Expr) { negated[inner.ID()] = true })
		}
		add := func(operand ast.Expr, operator string, constant ast.Expr, byMethod bool) {
			if slices.Contains(StringMethods, operator) && (isCall(operand, "lowerAscii") || isCall(operand, "upperAscii")) {
				operand, operator = operand.AsCall().Target(), anyCase
			}
			path, rooted := pathOf(operand, c.bindings)
			k, isKey := KeyAt(path)
			if value, written := constantOf(constant); rooted && isKey && written != "" && !HugeExponent.MatchString(strconv.Quote(value)) {
				found = append(found, Comparison{k, e, operand, constant, operator, value, written, byMethod, negated[e.ID()]})
			}
		}
		call := e.AsCall()
		function, args := call.FunctionName(), call.Args()
		switch operator, _ := operators.FindReverse(function); {
		case Mirrored[operator] != "" && isMethod(args[0], "compareTo") && args[1].AsLiteral() == types.IntZero:
			add(args[0].AsCall().Target(), operator, args[0].AsCall().Args()[0], true)
		case operator == "==" && isMethod(args[0], "compareTo") && args[1].AsLiteral() == types.IntOne:
			add(args[0].AsCall().Target(), ">", args[0].AsCall().Args()[0], true)
		case function == operators.LogicalNot && isMethod(args[0], "isLessThan"):
			add(args[0].AsCall().Target(), ">=", args[0].AsCall().Args()[0], true)
		case Mirrored[operator] != "":
			add(args[0], operator, args[1], false)
			add(args[1], Mirrored[operator], args[0], false)
		case function == operators.In:
			for _, element := range args[1].AsList().Elements() {
				add(args[0], "in", element, false)
			}
		case len(args) != 1:
		case orderMethods[function] != "":
			add(call.Target(), orderMethods[function], args[0], true)
		case slices.Contains(StringMethods, function):
			add(call.Target(), function, args[0], true)
		}
	})
	return found
}

// constantOf returns no type for an expression that is not a constant.
func constantOf(e ast.Expr) (string, ValueType) {
	for function, t := range map[string]ValueType{"quantity": QuantityType, "semver": VersionType} {
		if args := e.AsCall().Args(); isCall(e, function) && len(args) == 1 && args[0].Kind() == ast.LiteralKind {
			return fmt.Sprint(args[0].AsLiteral()), t
		}
	}
	switch value := e.AsLiteral().(type) {
	case types.String:
		return string(value), StringType
	case types.Int, types.Double:
		return fmt.Sprint(value), IntType
	case types.Bool:
		return fmt.Sprint(value), BoolType
	}
	return "", ""
}

// Rewritten writes the comparison with another operator and value, in the form that the type needs.
func (c Comparison) Rewritten(t ValueType, operator, value string) string {
	if t == QuantityType || t == VersionType {
		return fmt.Sprintf("%s.compareTo(%s) %s 0", Format(c.Operand), t.Literal(value), operator)
	}
	return fmt.Sprintf("%s %s %s", Format(c.Operand), operator, t.Literal(value))
}

// IsEquality says whether the key must have the value, or one of a list.
func (c Comparison) IsEquality() bool { return c.Operator == "==" || c.Operator == "in" }

// IsMinimum says whether the value is a lower bound.
func (c Comparison) IsMinimum() bool { return c.Operator == ">=" || c.Operator == ">" }
