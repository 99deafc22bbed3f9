package fleet

import (
	"path"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// syntax returns nil for an expression that does not compile.
func (f *Fleet) syntax(expression string) ast.Expr {
	compiled := f.cel.GetOrCompile(expression)
	if compiled.Error != nil {
		return nil
	}
	parsed, _ := compiled.Environment.Parse(expression)
	return parsed.NativeRep().Expr()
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
	syntax := f.syntax(expression)
	return syntax != nil && mayReadIdentity(syntax)
}
