package schema

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/grammar"
)

func (d *document) array(v *value, nodes []*node) grammar.Rule {
	a, prefix := &grammar.Array{Max: grammar.Unbounded}, 0
	for _, n := range nodes {
		a.Min, a.Max, prefix = max(a.Min, n.minItems), min(a.Max, n.maxItems), max(prefix, len(n.prefix))
	}
	var item *value
	for i := 0; i <= prefix && d.spend(v.path, len(nodes)); i++ {
		var applying []*node
		for _, n := range nodes {
			if i < len(n.prefix) {
				applying = append(applying, n.prefix[i])
			} else {
				applying = append(applying, n.items)
			}
		}
		item = d.value(applying)
		a.Rest = item.rule
		if i < prefix {
			a.Prefix = append(a.Prefix, item.rule)
		}
		if i < a.Min {
			v.parts = append(v.parts, item)
		}
	}
	v.size += prefix
	if set, unique := lo.Find(nodes, func(n *node) bool { return n.unique }); unique && a.Max > 1 && d.err == nil {
		if prefix > 0 || !d.makeSet(a, item) {
			d.unsupported(set.path, errors.New(`"uniqueItems" can be enforced only for strings, integers, booleans and null`))
		}
	}
	return a
}

// makeSet keeps an array from repeating an item, if equal items are sure to be spelled alike.
func (d *document) makeSet(a *grammar.Array, item *value) (ok bool) {
	var rules grammar.Either
	for _, way := range d.expand(item.nodes) {
		values, listed := d.enum(way)
		if slices.ContainsFunc(values, hasOtherSpellings) || !listed && meantTypes(way)&(fractionType|arrayType|objectType) != 0 {
			return false
		}
		rules = append(rules, d.rules(item, append(slices.Clip(way), oneSpelling), anyType, false)...)
	}
	count, err := grammar.Count(rules, a.Min, &d.budget)
	d.fail(item.path, err)
	a.Rest, a.Distinct = rules, true
	if count < a.Min {
		a.Max = count
	}
	return true
}

func hasOtherSpellings(value any) bool {
	number, _ := value.(json.Number)
	return typeOf(value)&(arrayType|objectType) != 0 || strings.ContainsAny(string(number), ".eE") || number == "-0"
}
