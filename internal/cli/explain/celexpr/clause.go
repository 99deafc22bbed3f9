// Package celexpr takes a CEL device selector apart into clauses, paths and comparisons, and writes it back with
// a part replaced. It knows only syntax, and evaluates nothing. The command line uses it for kerf explain and
// kerf devices.
package celexpr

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

// Parse returns nil for bad syntax. It expands no macro, so that Format gives back what was written.
func Parse(expression string) ast.Expr {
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

// Format writes an expression as text.
func Format(e ast.Expr) string {
	text, _ := parser.Unparse(e, ast.NewSourceInfo(nil), parser.WrapOnColumn(math.MaxInt32)) // Whatever was parsed can be printed.
	return text
}

func isCall(e ast.Expr, function string) bool {
	return e.Kind() == ast.CallKind && e.AsCall().FunctionName() == function
}

func isBind(e ast.Expr) bool {
	return isCall(e, "bind") && e.AsCall().Target().AsIdent() == "cel" && len(e.AsCall().Args()) == 3
}

// Clause is a term of a selector's &&.
type Clause struct {
	ast.Expr
	// root is the selector, and bindings the calls of cel.bind around the term.
	root     ast.Expr
	bindings []ast.Expr
}

// ClausesOf splits a selector at each &&, also inside cel.bind.
func ClausesOf(root ast.Expr) []Clause { return Clause{Expr: root, root: root}.split() }

func (c Clause) split() []Clause {
	switch args := c.AsCall().Args(); {
	case isCall(c.Expr, operators.LogicalAnd):
		return append(Clause{args[0], c.root, c.bindings}.split(), Clause{args[1], c.root, c.bindings}.split()...)
	case isBind(c.Expr):
		return Clause{args[2], c.root, append(slices.Clip(c.bindings), c.Expr)}.split()
	}
	return []Clause{c}
}

// Standalone returns the clause as a selector of its own.
func (c Clause) Standalone() string {
	e := c.Expr
	for _, binding := range slices.Backward(c.bindings) {
		e = withBody(binding, e)
	}
	return Format(e)
}

func withBody(binding, body ast.Expr) ast.Expr {
	call := binding.AsCall()
	return factory.NewMemberCall(0, "bind", call.Target(), call.Args()[0], call.Args()[1], body)
}

// Replacing returns the whole selector, with other text for one of its parts.
func (c Clause) Replacing(part ast.Expr, text string) string {
	root, replacement := factory.CopyExpr(c.root), Parse(text)
	var target ast.Expr
	Visit(root, func(e ast.Expr) {
		if e.ID() == part.ID() {
			target = e
		}
	})
	if replacement != nil {
		target.SetKindCase(replacement)
	}
	return Format(root)
}

// Removed returns the selector without the clause, which may leave nothing.
func (c Clause) Removed() string {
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
		return Format(rest)
	}
	return ""
}

// Visit calls f for an expression and each of its parts.
func Visit(root ast.Expr, f func(ast.Expr)) { ast.PreOrderVisit(root, ast.NewExprVisitor(f)) }

// Segment is one lookup in a path such as device.attributes["gpu.nvidia.com"].profile.
type Segment struct {
	Name string
	// At is the expression up to and including this lookup, and operand the part before it.
	At, operand ast.Expr
}

// Renamed writes the path up to this segment, with another name for it.
func (s Segment) Renamed(name string) string {
	switch {
	case isCall(s.At, operators.OptSelect):
		return Format(s.operand) + ".?" + name
	case isCall(s.At, operators.OptIndex):
		return fmt.Sprintf("%s[?%q]", Format(s.operand), name)
	case s.At.Kind() == ast.SelectKind && !strings.Contains(name, "."):
		return Format(s.operand) + "." + name
	}
	return fmt.Sprintf("%s[%q]", Format(s.operand), name)
}

// pathOf follows an expression back to device, through the names that cel.bind gives.
func pathOf(e ast.Expr, bindings []ast.Expr) ([]Segment, bool) {
	last := Segment{At: e}
	switch args := e.AsCall().Args(); {
	case e.Kind() == ast.IdentKind:
		for i, binding := range slices.Backward(bindings) {
			if bound := binding.AsCall().Args(); bound[0].AsIdent() == e.AsIdent() {
				return pathOf(bound[1], bindings[:i])
			}
		}
		return nil, e.AsIdent() == "device"
	case e.Kind() == ast.SelectKind:
		last.operand, last.Name = e.AsSelect().Operand(), e.AsSelect().FieldName()
	case isCall(e, operators.Index) || isCall(e, operators.OptIndex) || isCall(e, operators.OptSelect):
		name, literal := args[1].AsLiteral().(types.String)
		if !literal {
			return nil, false
		}
		last.operand, last.Name = args[0], string(name)
	default:
		return nil, false
	}
	path, ok := pathOf(last.operand, bindings)
	return append(path, last), ok
}

// Paths lists the paths from device that the clause reads.
func (c Clause) Paths() (paths [][]Segment) {
	inner := map[int64]bool{}
	Visit(c.Expr, func(e ast.Expr) {
		if path, ok := pathOf(e, c.bindings); ok && len(path) > 0 {
			if !inner[e.ID()] {
				paths = append(paths, path)
			}
			inner[path[len(path)-1].operand.ID()] = true
		}
	})
	return paths
}

// KeyAt returns the key that a path reads, if it has a field, a domain and a name.
func KeyAt(path []Segment) (Key, bool) {
	if len(path) != 3 {
		return Key{}, false
	}
	return Key{path[0].Name, path[1].Name, path[2].Name}, true
}

// InputsOf lists the attributes that a clause reads. It returns nil if the clause reads anything else of the
// device.
func InputsOf(c Clause) (inputs []Key) {
	uses := 0
	Visit(c.Expr, func(e ast.Expr) {
		if _, rooted := pathOf(e, c.bindings); rooted && e.Kind() == ast.IdentKind {
			uses++
		}
	})
	for _, path := range c.Paths() {
		if k, complete := KeyAt(path); complete && k.Field == Attributes {
			inputs = append(inputs, k)
		}
	}
	if len(inputs) != uses || len(inputs) != len(c.Paths()) {
		return nil
	}
	return inputs
}
