package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// Arguments is the rule for a tool's arguments.
type Arguments struct {
	grammar.Rule
	objects []*grammar.Object // its alternatives
	// others has, for the rule of each tagged value, the part of it that is not strings.
	others map[*grammar.Ref]grammar.Either
}

// Arguments compiles a tool's parameters, to a JSON object or to tagged values, with keys in any order.
//
// Unless strict, it never fails. A tool is still of use when its schema is beyond us, so it passes
// over the keywords that it cannot enforce, and if that does not help, allows any object.
func (c *Compiler) Arguments(parameters *jsontree.Object, tagged, strict bool) (Arguments, error) {
	m := options{lenient: !strict, anyOrder: true, tagged: tagged}
	a, err := c.newDocument(parameters, m).arguments()
	if err != nil && !strict {
		return NewCompiler().newDocument(true, m).arguments()
	}
	return a, err
}

func (d *document) arguments() (Arguments, error) {
	a, root := Arguments{others: map[*grammar.Ref]grammar.Either{}}, &value{path: "#"}
	ruleOf := func(part *value) grammar.Rule {
		if !d.tagged {
			return part.rule
		}
		rule := new(grammar.Ref)
		var others grammar.Either
		for _, nodes := range d.expand(part.nodes) {
			others = append(others, d.rules(part, nodes, anyType&^stringType, false)...)
			rule.Either = append(rule.Either, d.rules(part, nodes, stringType, true)...)
		}
		rule.Either, a.others[rule] = append(rule.Either, others...), others
		return rule
	}
	all := new(grammar.Ref)
	for _, nodes := range d.expand([]*node{d.node(d.root, "#")}) {
		if allowedTypes(nodes)&objectType == 0 {
			continue
		}
		object := d.object(root, nodes, ruleOf)
		object.Tagged = d.tagged
		d.checkArguments(nodes, object)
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
func (d *document) checkArguments(nodes []*node, object *grammar.Object) {
	for _, n := range nodes {
		if len(n.enums) > 0 {
			d.unsupported(n.path, errors.New(`"enum" and "const" cannot be enforced for all the arguments at once; give each property its own`))
		}
	}
	if d.tagged && slices.ContainsFunc(object.Properties, func(p grammar.Property) bool { return strings.Contains(p.Name, ">\n") }) {
		d.unsupported("#", fmt.Errorf(`"properties" has a name with %q in it, which this model's calls cannot write; rename it`, ">\n"))
	}
}
