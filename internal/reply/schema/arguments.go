package schema

import (
	"errors"
	"slices"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// Arguments is the rule for a tool's arguments.
type Arguments struct {
	grammar.Rule
	notation grammar.Notation
	objects  []*grammar.Object // its alternatives
	// others has, for the rule of each tagged value, the part of it that is not strings.
	others map[*grammar.Ref]grammar.Either
}

// Arguments compiles a tool's parameters, to an object in some notation, with keys in any order.
//
// Unless strict, it never fails. A tool is still of use when its schema is beyond us, so it passes
// over the keywords that it cannot enforce, and if that does not help, allows any object.
func (c *Compiler) Arguments(parameters *jsontree.Object, notation grammar.Notation, strict bool) (Arguments, error) {
	m := options{lenient: !strict, anyOrder: true, notation: notation}
	a, err := c.newDocument(parameters, m).arguments()
	if err != nil && !strict {
		return NewCompiler().newDocument(true, m).arguments()
	}
	return a, err
}

func (d *document) arguments() (Arguments, error) {
	a, root := Arguments{notation: d.notation, others: map[*grammar.Ref]grammar.Either{}}, &value{path: "#"}
	ruleOf := func(part *value) grammar.Rule {
		if !d.notation.Tagged() {
			return part.rule
		}
		rule := new(grammar.Ref)
		var texts, others grammar.Either
		for _, nodes := range d.expand(part.nodes) {
			others = append(others, d.rules(part, nodes, anyType&^stringType, false)...)
			texts = append(texts, d.rules(part, nodes, stringType, true)...)
		}
		rule.Either, a.others[rule] = slices.Concat(texts, others), others
		if n := d.notation; n.IsString != "" {
			rule.Either = grammar.Either{grammar.Sequence{grammar.Literal(n.IsString), texts}, grammar.Sequence{grammar.Literal(n.IsOther), others}}
		}
		return rule
	}
	all := new(grammar.Ref)
	for _, nodes := range d.expand([]*node{d.node(d.root, "#")}) {
		if allowedTypes(nodes)&objectType == 0 {
			continue
		}
		object := d.object(root, nodes, d.notation, ruleOf)
		d.checkArguments(nodes)
		a.objects, all.Either = append(a.objects, object), append(all.Either, object)
	}
	if len(a.objects) == 0 {
		d.fail("#", errors.New(`"type" must allow an object, since a call's arguments are one`))
	}
	if err := d.finish(); err != nil {
		return a, err
	}
	for rule := range a.others {
		rule.Refresh()
	}
	all.Refresh()
	a.Rule = all
	if !grammar.Possible(all) {
		return a, root.unsatisfied()
	}
	return a, nil
}

// checkArguments finds what could be enforced in a value, but not in the object that holds a call's arguments.
func (d *document) checkArguments(nodes []*node) {
	for _, n := range nodes {
		if len(n.enums) > 0 {
			d.unsupported(n.path, errors.New(`"enum" and "const" cannot be enforced for all the arguments at once; give each property its own`))
		}
	}
}
