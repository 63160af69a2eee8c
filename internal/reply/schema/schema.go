// Package schema compiles a JSON Schema to a rule, all of whose texts satisfy it, or else to a rule and a check (check.go).
//
// The converse does not hold: a rule has one spelling and one order of keys where JSON has many.
//
// Each subschema is read into a node (node.go). What a value must satisfy is a set of nodes,
// which is expanded through $ref, allOf, anyOf and oneOf into alternatives, each a
// set of nodes whose own keywords apply (expand.go). Those are merged into rules (build.go).
package schema

import (
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/pattern"
)

const (
	// MaxSize bounds a schema's text.
	MaxSize = 1 << 20
	// maxWork bounds the time and the memory that compiling takes.
	maxWork = 16 << 20
)

// Compiler holds several schemas to one budget.
type Compiler struct {
	budget    pattern.Budget
	languages map[string]*pattern.Language
}

// NewCompiler returns one with a full budget.
func NewCompiler() *Compiler {
	return &Compiler{budget: maxWork, languages: map[string]*pattern.Language{}}
}

// Parse reads a schema's text.
func Parse(text []byte) (any, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("it is longer than the limit of %d MiB", MaxSize>>20)
	}
	return jsontree.Parse(text)
}

// Schema is a rule for a schema's values.
type Schema struct {
	grammar.Rule
	checker *checker // nil if the rule enforces all
}

// Check says how a whole text of the rule breaks the keywords that the rule could not enforce, if it does.
func (s Schema) Check(text string) error {
	if s.checker == nil {
		return nil
	}
	return s.checker.check([]byte(text))
}

// Enforced reports whether every text of the rule satisfies the schema.
func (s Schema) Enforced() bool { return s.checker == nil }

// Compile refuses a schema that is faulty, or has something that can be neither enforced nor checked.
func Compile(text []byte) (Schema, error) {
	s, err := compile(text)
	if err != nil {
		return Schema{}, fmt.Errorf("the schema is refused: %w", err)
	}
	return s, nil
}

func compile(text []byte) (s Schema, _ error) {
	source, err := Parse(text)
	if err != nil {
		return s, err
	}
	d := NewCompiler().newDocument(source, options{lenient: true, checked: true})
	root := d.value([]*node{d.node(source, "#")})
	if err := d.finish(); err != nil {
		return s, err
	}
	if d.unenforced != nil {
		if s.checker, err = newChecker(source); err != nil {
			return s, fmt.Errorf("%w; nor can it be checked afterwards: %w", d.unenforced, err)
		}
	}
	if s.Rule = root.rule; !grammar.Possible(s) {
		return s, root.unsatisfied()
	}
	return s, nil
}

// document is one schema on its way to a rule. After the first error, its methods do little and return something harmless.
type document struct {
	*Compiler
	root any
	options
	err        error
	unenforced error            // the first thing that was passed over
	nodes      map[string]*node // by path
	linked     int              // how many of the list have had their references followed
	list       []*node
	values     map[string]*value
	order      []*value
	built      int    // how many of those have their rules
	rebased    string // the path of an inner $id
}

// options is how a schema is compiled.
type options struct {
	lenient  bool // what cannot be enforced is passed over
	checked  bool // and it is checked afterwards
	anyOrder bool // of keys
	// notation is that of a call's arguments. Any but JSON may have Python's True, False and None.
	notation grammar.Notation
}

func (c *Compiler) newDocument(root any, m options) *document {
	return &document{Compiler: c, root: root, options: m, nodes: map[string]*node{}, values: map[string]*value{}}
}

func (d *document) fail(path string, err error) {
	if d.err == nil && err != nil {
		d.err = fmt.Errorf("at %s, %w", path, err)
	}
}

// unsupported is fail for a schema that is sound, but beyond us.
func (d *document) unsupported(path string, err error) {
	if !d.lenient || errors.Is(err, pattern.ErrTooComplex) {
		d.fail(path, err)
	} else if d.unenforced == nil {
		d.unenforced = fmt.Errorf("at %s, %w", path, err)
	}
}

// spend reports whether the work may go on.
func (d *document) spend(path string, steps int) bool {
	d.fail(path, d.budget.Spend(steps))
	return d.err == nil
}

// value is the rule for a set of nodes.
type value struct {
	rule  *grammar.Ref
	nodes []*node
	path  string
	parts []*value // those that it cannot do without
	size  int
}

// value names the rule at once and leaves it to finish, so that a schema can contain itself.
func (d *document) value(nodes []*node) *value {
	nodes = distinct(nodes)
	var key []byte
	for _, n := range nodes {
		key = fmt.Append(key, n.id, ",")
	}
	v := d.values[string(key)]
	if v == nil {
		v = &value{rule: new(grammar.Ref), nodes: nodes, path: "#"}
		if len(nodes) > 0 {
			v.path = nodes[0].path
		}
		d.values[string(key)], d.order = v, append(d.order, v)
	}
	d.spend(v.path, 16+4*len(nodes))
	return v
}

func (d *document) finish() error {
	for ; d.built < len(d.order) && d.err == nil; d.built++ {
		v := d.order[d.built]
		for _, nodes := range d.expand(v.nodes) {
			v.rule.Either = append(v.rule.Either, d.rules(v, nodes, anyType, false)...)
		}
	}
	for again := true; again && d.err == nil; {
		again = false
		for _, v := range slices.Backward(d.order) {
			again = d.spend(v.path, 1+v.size) && v.rule.Refresh() || again
		}
	}
	return d.err
}

// unsatisfied goes down from a value that has no texts, and names the part that is to blame.
func (v *value) unsatisfied() error {
	for range jsontree.MaxDepth {
		i := slices.IndexFunc(v.parts, func(part *value) bool { return !grammar.Possible(part.rule) })
		if i < 0 {
			break
		}
		v = v.parts[i]
	}
	return fmt.Errorf("no value that can be written satisfies it, at %s", v.path)
}

func distinct(nodes []*node) []*node { return lo.Uniq(lo.Compact(nodes)) }
