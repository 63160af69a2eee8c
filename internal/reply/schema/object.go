package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// property returns the nodes that apply to a key's value.
func property(nodes []*node, name string) (applying []*node) {
	for _, n := range nodes {
		own := lo.Compact([]*node{n.properties[name]})
		if n.patternKey != nil && n.patternKey.languages[0].Has(name) {
			own = append(own, n.patternValue)
		}
		if len(own) == 0 && n.extra != nil {
			own = append(own, n.extra)
		}
		applying = append(applying, own...)
	}
	return applying
}

// object has ruleOf make the rule of each value.
func (d *document) object(v *value, nodes []*node, notation grammar.Notation, ruleOf func(part *value) grammar.Rule) *grammar.Object {
	o := &grammar.Object{Extra: grammar.Either{}, AnyOrder: d.anyOrder, Notation: notation, Most: grammar.Unbounded}
	var names, required []string
	var keySets, extras []*node
	listed, patterned := false, d.patterned(nodes, notation)
	for _, n := range nodes {
		names, required, listed = append(names, n.names...), append(required, n.required...), listed || n.listed
		o.Fewest, o.Most = max(o.Fewest, n.minProperties), min(o.Most, n.maxProperties)
		keySets, extras = append(keySets, n.keySet), append(extras, lo.Ternary(n == patterned, n.patternValue, n.extra))
	}
	allowed := d.keys(distinct(keySets), notation)
	// Whoever lists properties, or a pattern for them, and says nothing of others does not expect any.
	if extras = lo.Compact(extras); !listed || len(extras) > 0 {
		others := allowed
		if patterned != nil {
			others = d.keys(distinct(append(keySets, patterned.patternKey)), notation)
		}
		names, o.Extra, o.Keys = append(names, others.listed...), ruleOf(d.value(extras)), others.free
	}
	seen, needed, permitted := map[string]bool{}, lo.Keyify(required), lo.Keyify(allowed.listed)
	for _, name := range append(names, required...) {
		if !d.spend(v.path, 4+len(nodes)+len(name)) || seen[name] {
			continue
		}
		part := d.value(property(nodes, name))
		p := grammar.Property{Name: name, Value: ruleOf(part), Required: lo.HasKey(needed, name)}
		if allowed.free != nil && !lo.HasKey(permitted, name) && !grammar.Matches(allowed.free, jsontree.Quote(name)) {
			p.Value = grammar.Either{}
		}
		if !notation.CanWrite(name) {
			d.unsupported(v.path, fmt.Errorf(`"properties" has a name with %q in it, which this model's calls cannot write; rename it`, notation.KeyEnd()))
			p.Value = grammar.Either{}
		}
		// Dialects of patterns disagree on some other characters.
		if patterned != nil && strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' }) {
			d.unsupported(patterned.path, errors.New(`"patternProperties" can be enforced only beside names in ASCII`))
		}
		if p.Required {
			v.parts, v.size = append(v.parts, part), v.size+4+len(name)/4
		}
		seen[name], o.Properties, v.size = true, append(o.Properties, p), v.size+1
	}
	d.fail(v.path, o.CountKeys(&d.budget))
	return o
}

// patterned returns the node whose patternProperties give an object its other keys, if there is one and a rule can follow it.
func (d *document) patterned(nodes []*node, notation grammar.Notation) *node {
	all := lo.Filter(nodes, func(n *node, _ int) bool { return n.patternKey != nil })
	if len(all) == 0 {
		return nil
	}
	if n := all[0]; len(all) == 1 && notation == (grammar.Notation{}) && (n.extra == nil || n.extra.types == 0) {
		return n
	}
	d.unsupported(all[0].path, errOnePattern)
	return nil
}

var errOnePattern = errors.New(`"patternProperties" can be enforced only in JSON, for one pattern, and with no "additionalProperties"`)

// keys is the names that propertyNames allows: those listed, and the strings of a rule. That is nil if all are allowed.
type keys struct {
	listed []string
	free   grammar.Rule
}

func (d *document) keys(sets []*node, notation grammar.Notation) (k keys) {
	if len(sets) == 0 {
		return keys{}
	}
	v, free := &value{path: sets[0].path}, grammar.Either{}
	for _, way := range d.expand(sets) {
		values, listed := d.enum(way)
		switch {
		case listed || allowedTypes(way)&stringType == 0:
			for _, key := range d.admitted(v, way, values, stringType, false) {
				text, _ := key.(string)
				k.listed = append(k.listed, text)
			}
		case !slices.ContainsFunc(way, func(n *node) bool { return n.hinted&stringType != 0 }):
			return keys{}
		case notation != grammar.Notation{}:
			d.unsupported(v.path, errors.New(`in this model's calls, "propertyNames" can be enforced only as an "enum"`))
			return keys{}
		default:
			free = append(free, d.rules(v, append(slices.Clip(way), oneSpelling), stringType, false)...)
		}
	}
	k.free = free
	return k
}
