package schema

import (
	"cmp"
	"encoding/json"
	"math/big"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/pattern"
)

func allowedTypes(nodes []*node) types {
	allowed := anyType
	for _, n := range nodes {
		allowed &= n.types
	}
	return allowed
}

// meantTypes narrows a schema that names no type to those that its keywords are about.
func meantTypes(nodes []*node) types {
	var hinted types
	for _, n := range nodes {
		hinted |= n.hinted
	}
	if allowed := allowedTypes(nodes); allowed != anyType || hinted == 0 {
		return allowed
	}
	return hinted
}

// rules returns those for the values of some types that satisfy the nodes' own keywords.
// With raw, a string stands bare within the tags of an argument.
func (d *document) rules(v *value, nodes []*node, wanted types, raw bool) (rules grammar.Either) {
	if !d.spend(v.path, 32+8*len(nodes)) {
		return nil
	}
	v.size += 8
	if values, listed := d.enum(nodes); listed {
		return d.literals(v, nodes, values, wanted, raw)
	}
	wanted &= meantTypes(nodes)
	if wanted&stringType != 0 {
		language, least, most := d.strings(v, nodes, raw)
		quote := grammar.Literal(d.notation.Quote)
		rule, err := grammar.String(language, least, most, spelling(nodes, raw || quote != ""), &d.budget)
		d.fail(v.path, err)
		if quote != "" {
			rule = grammar.Sequence{quote, rule, quote}
		}
		if err == nil {
			rules = append(rules, rule)
		}
	}
	if wanted&numberType != 0 && d.spend(v.path, 512) {
		r := d.numbers(nodes)
		r.Integer = wanted&fractionType == 0
		rules = append(rules, grammar.Number(r))
	}
	if wanted&booleanType != 0 {
		rules = append(rules, grammar.Words(d.words(nodes, "false")), grammar.Words(d.words(nodes, "true")))
	}
	if wanted&nullType != 0 {
		rules = append(rules, grammar.Words(d.words(nodes, "null")))
	}
	if wanted&arrayType != 0 {
		rules = append(rules, d.array(v, nodes))
	}
	if wanted&objectType != 0 {
		rules = append(rules, d.object(v, nodes, grammar.Notation{Quote: d.notation.Quote}, func(part *value) grammar.Rule { return part.rule }))
	}
	return rules
}

// oneSpelling asserts nothing. Among a value's nodes, it leaves each scalar only one way to be written.
var oneSpelling = &node{id: -1, types: anyType, maxLength: grammar.Unbounded}

// spelling allows a format no escapes. It needs none, and some readers, such as Go's time.Time, decode none.
func spelling(nodes []*node, raw bool) grammar.Spelling {
	switch {
	case raw:
		return grammar.Raw
	case slices.ContainsFunc(nodes, func(n *node) bool { return n.formatted }):
		return grammar.Unescaped
	case slices.Contains(nodes, oneSpelling):
		return grammar.Canonical
	}
	return grammar.Quoted
}

// words is the ways to write a value, given as JSON.
func (d *document) words(nodes []*node, value string) []grammar.Word {
	if python, ok := inPython[value]; ok && d.notation != (grammar.Notation{}) && !slices.Contains(nodes, oneSpelling) {
		return []grammar.Word{{Text: value}, {Text: python}}
	}
	return []grammar.Word{{Text: value}}
}

func (d *document) strings(v *value, nodes []*node, raw bool) (language *pattern.Language, least, most int) {
	var all []*pattern.Language
	most = grammar.Unbounded
	for _, n := range nodes {
		all, least, most = append(all, n.languages...), max(least, n.minLength), min(most, n.maxLength)
	}
	end := d.notation.Quote
	if raw {
		end = d.notation.ValueClose
	}
	// An end with a token in it is not UTF-8, so no string holds it.
	if end != "" && utf8.ValidString(end) {
		closes, err := d.language(regexp.QuoteMeta(end))
		d.fail(v.path, err)
		if err == nil {
			all = append(all, closes.Not())
		}
	}
	if len(all) == 0 {
		return pattern.Any(), least, most
	}
	language = all[0]
	for _, other := range all[1:] {
		both, err := language.And(other, &d.budget)
		d.fail(v.path, err)
		if err == nil {
			language = both
		}
	}
	return language, least, most
}

func (d *document) numbers(nodes []*node) (all grammar.Range) {
	for _, n := range nodes {
		for _, r := range n.ranges {
			if r.Min != nil && (all.Min == nil || r.Min.Cmp(all.Min) > 0 || r.ExclusiveMin && r.Min.Cmp(all.Min) == 0) {
				all.Min, all.ExclusiveMin = r.Min, r.ExclusiveMin
			}
			if r.Max != nil && (all.Max == nil || r.Max.Cmp(all.Max) < 0 || r.ExclusiveMax && r.Max.Cmp(all.Max) == 0) {
				all.Max, all.ExclusiveMax = r.Max, r.ExclusiveMax
			}
			so := cmp.Or(all.MultipleOf, r.MultipleOf)
			if r.MultipleOf != nil && d.spend(n.path, so.Num().BitLen()) {
				// The least common multiple of a and b is a times the denominator of a/b.
				ratio := new(big.Rat).Quo(so, r.MultipleOf)
				all.MultipleOf = new(big.Rat).Mul(so, new(big.Rat).SetInt(ratio.Denom()))
			}
		}
	}
	return all
}

func typeOf(value any) types {
	switch value.(type) {
	case bool:
		return booleanType
	case string:
		return stringType
	case json.Number:
		if x, ok := rational(value); ok && x.IsInt() {
			return integerType
		}
		return fractionType
	case []any:
		return arrayType
	case *jsontree.Object:
		return objectType
	}
	return nullType
}
