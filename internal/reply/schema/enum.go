package schema

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// enum returns the values that every enum and const of the nodes has, if there are any such keywords.
func (d *document) enum(nodes []*node) (values []any, listed bool) {
	for _, n := range nodes {
		for _, list := range n.enums {
			if !d.spend(n.path, 4*len(list)) {
				return nil, true
			}
			if !listed {
				values, listed = slices.Clone(list), true
				continue
			}
			has := map[string]bool{}
			for _, value := range list {
				has[d.identity(n.path, value)] = true
			}
			values = slices.DeleteFunc(values, func(value any) bool { return !has[d.identity(n.path, value)] })
		}
	}
	return values, listed
}

// identity is the same for values that are equal, such as 1 and 1.0.
func (d *document) identity(path string, value any) (id string) {
	var parts []any
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			parts = append(parts, d.identity(path, item))
		}
		id = fmt.Sprintf("[%s]", parts)
	case *jsontree.Object:
		for _, key := range slices.Sorted(slices.Values(v.Keys)) {
			parts = append(parts, jsontree.Quote(key), d.identity(path, v.Values[key]))
		}
		id = fmt.Sprintf("{%s}", parts)
	default:
		if x, ok := rational(value); ok {
			id = x.String()
		} else {
			id = jsontree.Spell(value)
		}
	}
	d.spend(path, 8+len(id)/4)
	return id
}

// admitted returns the values of some types that the nodes' other keywords allow.
func (d *document) admitted(v *value, nodes []*node, values []any, wanted types, raw bool) []any {
	wanted &= allowedTypes(nodes)
	numbers := d.numbers(nodes)
	language, least, most := d.strings(v, nodes, raw)
	var hinted types
	for _, n := range nodes {
		hinted |= n.hinted
	}
	return slices.DeleteFunc(values, func(value any) bool {
		if !d.spend(v.path, 16+len(jsontree.Spell(value))) || typeOf(value)&wanted == 0 {
			return true
		}
		if typeOf(value)&hinted&(arrayType|objectType) != 0 {
			d.unsupported(v.path, errors.New(`an array or an object in "enum" or "const" cannot be enforced together with other keywords for it; remove those`))
		}
		if text, ok := value.(string); ok {
			length := utf8.RuneCountInString(text)
			return length < least || length > most || !language.Has(text)
		}
		x, ok := rational(value)
		return typeOf(value)&numberType != 0 && (!ok || !numbers.Has(x))
	})
}

func (d *document) literals(v *value, nodes []*node, values []any, wanted types, raw bool) (rules grammar.Either) {
	var words []grammar.Word
	for _, value := range d.admitted(v, nodes, values, wanted, raw) {
		text, _ := value.(string)
		switch {
		case d.notation.Quote != "":
			if spelled, ok := spellQuoted(d.notation, value); ok {
				words = append(words, d.words(nodes, spelled)...)
			}
		case !raw:
			words = append(words, d.words(nodes, jsontree.Spell(value))...)
		case text == "":
			rules = append(rules, grammar.Literal(""))
		default:
			words = append(words, grammar.Word{Text: text})
		}
	}
	return append(rules, grammar.Words(words))
}
