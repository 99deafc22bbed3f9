package explain

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
	resourceapi "k8s.io/api/resource/v1"
)

var factory = ast.NewExprFactory()

// parse returns nil for bad syntax. It expands no macro, so that spell gives
// back what was written.
func parse(expression string) ast.Expr {
	p, err := parser.NewParser(parser.EnableOptionalSyntax(true), parser.ExpressionSizeCodePointLimit(resourceapi.CELSelectorExpressionMaxLength))
	if err != nil {
		return nil
	}
	parsed, faults := p.Parse(common.NewTextSource(expression))
	if len(faults.GetErrors()) > 0 {
		return nil
	}
	return parsed.Expr()
}

func spell(e ast.Expr) string {
	text, _ := parser.Unparse(e, ast.NewSourceInfo(nil), parser.WrapOnColumn(math.MaxInt32)) // What has been parsed can be spelt.
	return text
}

func isCall(e ast.Expr, function string) bool {
	return e.Kind() == ast.CallKind && e.AsCall().FunctionName() == function
}

func isBind(e ast.Expr) bool {
	return isCall(e, "bind") && e.AsCall().Target().AsIdent() == "cel" && len(e.AsCall().Args()) == 3
}

// clause is a term of a selector's &&.
type clause struct {
	ast.Expr
	// root is the selector, and bindings the calls of cel.bind around the term.
	root     ast.Expr
	bindings []ast.Expr
}

func clausesOf(root ast.Expr) []clause { return clause{Expr: root, root: root}.split() }

func (c clause) split() []clause {
	switch args := c.AsCall().Args(); {
	case isCall(c.Expr, operators.LogicalAnd):
		return append(clause{args[0], c.root, c.bindings}.split(), clause{args[1], c.root, c.bindings}.split()...)
	case isBind(c.Expr):
		return clause{args[2], c.root, append(slices.Clip(c.bindings), c.Expr)}.split()
	}
	return []clause{c}
}

// standalone returns the clause as a selector of its own.
func (c clause) standalone() string {
	e := c.Expr
	for _, binding := range slices.Backward(c.bindings) {
		e = withBody(binding, e)
	}
	return spell(e)
}

func withBody(binding, body ast.Expr) ast.Expr {
	call := binding.AsCall()
	return factory.NewMemberCall(0, "bind", call.Target(), call.Args()[0], call.Args()[1], body)
}

// replacing returns the whole selector, with other text for one of its parts.
func (c clause) replacing(part ast.Expr, text string) string {
	root, replacement := factory.CopyExpr(c.root), parse(text)
	var target ast.Expr
	visit(root, func(e ast.Expr) {
		if e.ID() == part.ID() {
			target = e
		}
	})
	if replacement != nil {
		target.SetKindCase(replacement)
	}
	return spell(root)
}

// removed returns the selector without the clause, which may leave nothing.
func (c clause) removed() string {
	var prune func(e ast.Expr) ast.Expr
	prune = func(e ast.Expr) ast.Expr {
		switch args := e.AsCall().Args(); {
		case e.ID() == c.ID():
			return nil
		case isBind(e):
			if body := prune(args[2]); body != nil {
				return withBody(e, body)
			}
			return nil
		case isCall(e, operators.LogicalAnd):
			left, right := prune(args[0]), prune(args[1])
			if left == nil {
				return right
			} else if right == nil {
				return left
			}
			return factory.NewCall(0, operators.LogicalAnd, left, right)
		}
		return e
	}
	if rest := prune(c.root); rest != nil {
		return spell(rest)
	}
	return ""
}

func visit(root ast.Expr, f func(ast.Expr)) { ast.PreOrderVisit(root, ast.NewExprVisitor(f)) }

// segment is one lookup on the way from device to a value.
type segment struct {
	name string
	// at is the whole way up to here, and operand that before it.
	at, operand ast.Expr
}

// renamed spells the way with another name for this segment.
func (s segment) renamed(name string) string {
	switch {
	case isCall(s.at, operators.OptSelect):
		return spell(s.operand) + ".?" + name
	case isCall(s.at, operators.OptIndex):
		return fmt.Sprintf("%s[?%q]", spell(s.operand), name)
	case s.at.Kind() == ast.SelectKind && !strings.Contains(name, "."):
		return spell(s.operand) + "." + name
	}
	return fmt.Sprintf("%s[%q]", spell(s.operand), name)
}

// pathOf follows an expression back to device, through the names that cel.bind gives.
func pathOf(e ast.Expr, bindings []ast.Expr) ([]segment, bool) {
	last := segment{at: e}
	switch args := e.AsCall().Args(); {
	case e.Kind() == ast.IdentKind:
		for i, binding := range slices.Backward(bindings) {
			if bound := binding.AsCall().Args(); bound[0].AsIdent() == e.AsIdent() {
				return pathOf(bound[1], bindings[:i])
			}
		}
		return nil, e.AsIdent() == "device"
	case e.Kind() == ast.SelectKind:
		last.operand, last.name = e.AsSelect().Operand(), e.AsSelect().FieldName()
	case isCall(e, operators.Index) || isCall(e, operators.OptIndex) || isCall(e, operators.OptSelect):
		name, literal := args[1].AsLiteral().(types.String)
		if !literal {
			return nil, false
		}
		last.operand, last.name = args[0], string(name)
	default:
		return nil, false
	}
	path, ok := pathOf(last.operand, bindings)
	return append(path, last), ok
}

// paths lists the clause's longest ways from device.
func (c clause) paths() (paths [][]segment) {
	inner := map[int64]bool{}
	visit(c.Expr, func(e ast.Expr) {
		if path, ok := pathOf(e, c.bindings); ok && len(path) > 0 {
			if !inner[e.ID()] {
				paths = append(paths, path)
			}
			inner[path[len(path)-1].operand.ID()] = true
		}
	})
	return paths
}

func keyAt(path []segment) (key, bool) {
	if len(path) != 3 {
		return key{}, false
	}
	return key{path[0].name, path[1].name, path[2].name}, true
}
