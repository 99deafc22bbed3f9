package fleet

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

// expression is a selector's source, compiled to stop at maxCost.
type expression struct {
	cel.CompilationResult
	// refused is BadSelector or TooCostly for one that must not be evaluated.
	refused error
	// ours says that it requires the fleet's driver.
	ours, readsIdentity bool
}

func celFeatures(features structured.Features) cel.Features {
	return cel.Features{EnableConsumableCapacity: features.ConsumableCapacity, EnableListTypeAttributes: features.ListTypeAttributes}
}

func (f *Fleet) expressionOf(source string) *expression {
	if known, ok := f.expressions.Get(source); ok {
		return known.(*expression)
	}
	e := &expression{refused: BadSelector}
	f.expressions.Add(source, e)
	parsed, issues := f.cel.GetOrCompile("true").Environment.Parse(source)
	if issues.Err() != nil {
		return e
	}
	syntax := parsed.NativeRep().Expr()
	if unmetered(syntax) {
		e.refused = TooCostly
		return e
	}
	compiler := cel.GetCompiler(celFeatures(f.features))
	if e.CompilationResult = compiler.CompileCELExpression(source, cel.Options{CostLimit: new(uint64(maxCost))}); e.Error == nil {
		e.refused, e.ours, e.readsIdentity = nil, requiresDriver(syntax, f.driver), mayReadIdentity(syntax)
	}
	return e
}

// evaluate says whether all expressions hold for a device. Its error is TooCostly or BadSelector.
func evaluate(expressions []*expression, device cel.Device) (bool, error) {
	var spent uint64
	for _, e := range expressions {
		matches, details, err := e.DeviceMatches(context.Background(), device)
		spent += ptr.Deref(details.ActualCost(), 0)
		var stopped interpreter.EvalCancelledError
		switch {
		case spent > maxCost || errors.As(err, &stopped):
			return false, TooCostly
		case err != nil:
			return false, BadSelector
		case !matches:
			return false, nil
		}
	}
	return true, nil
}

// mayReadIdentity errs towards yes. A value leaves a map only under a key that
// the expression spells out or computes, or in a loop over keys and values.
func mayReadIdentity(root ast.Expr) bool {
	reads := false
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.SelectKind:
			reads = reads || isIdentity(e.AsSelect().FieldName())
		case ast.LiteralKind:
			name, _ := e.AsLiteral().(types.String)
			reads = reads || isIdentity(string(name))
		case ast.CallKind:
			call := e.AsCall()
			indexes := call.FunctionName() == operators.Index || call.FunctionName() == operators.OptIndex
			reads = reads || indexes && call.Args()[1].Kind() != ast.LiteralKind
		case ast.ComprehensionKind:
			reads = reads || e.AsComprehension().HasIterVar2()
		}
	}))
	return reads
}

func isIdentity(key string) bool {
	for name := range identity {
		if path.Base(string(name)) == key {
			return true
		}
	}
	return false
}

// requiresDriver says whether the expression is false for every other driver,
// by being device.driver == "NAME" or having that among terms joined by &&.
func requiresDriver(e ast.Expr, driver string) bool {
	if e.Kind() != ast.CallKind {
		return false
	}
	args := e.AsCall().Args()
	switch e.AsCall().FunctionName() {
	case operators.LogicalAnd:
		return slices.ContainsFunc(args, func(term ast.Expr) bool { return requiresDriver(term, driver) })
	case operators.Equals:
		isName := func(e ast.Expr) bool { return e.AsLiteral() == types.String(driver) }
		isDriver := func(e ast.Expr) bool {
			return e.AsSelect().FieldName() == "driver" && e.AsSelect().Operand().AsIdent() == "device"
		}
		return slices.ContainsFunc(args, isName) && slices.ContainsFunc(args, isDriver)
	}
	return false
}

// TellsGPUsApart says whether an expression may differ between GPUs of one board.
func (f *Fleet) TellsGPUsApart(expression string) bool {
	return f.expressionOf(expression).readsIdentity
}
