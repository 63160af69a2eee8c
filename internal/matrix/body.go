package matrix

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/samber/lo"
	"github.com/zclconf/go-cty/cty"
)

const maxNameLength = 64

var (
	validName     = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)
	validVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)
)

// word is a string of the source, and where it stands.
type word struct {
	text string
	at   hcl.Range
}

// body reads the inside of a block. It learns which names belong there from
// what it is asked for, and close reports the others. The readers leave their
// target alone if the argument is missing, which is how an overlay amends a block.
type body struct {
	*loader
	at         hcl.Range
	syntax     *hclsyntax.Body
	attributes map[string]*hclsyntax.Attribute
	// The arguments and the types of block that were asked for.
	arguments, types []string
}

func (l *loader) open(syntax *hclsyntax.Body, at hcl.Range) *body {
	b := &body{loader: l, at: at, syntax: syntax, attributes: make(map[string]*hclsyntax.Attribute, len(syntax.Attributes))}
	for _, a := range inOrder(syntax.Attributes) {
		b.define(a)
	}
	return b
}

func inOrder(attributes map[string]*hclsyntax.Attribute) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.NameRange.Start.Byte, b.NameRange.Start.Byte)
	})
}

func (b *body) define(a *hclsyntax.Attribute) {
	name := strings.ToLower(a.Name)
	if first, taken := b.attributes[name]; taken {
		b.fail(a.NameRange, fmt.Sprintf("Duplicate argument %q", name), "It is already set at "+where(first.NameRange)+".")
		return
	}
	b.attributes[name] = a
}

func (b *body) close() {
	for _, a := range inOrder(b.attributes) {
		switch name := strings.ToLower(a.Name); {
		case slices.Contains(b.arguments, name):
		case slices.Contains(b.types, name):
			b.fail(a.NameRange, fmt.Sprintf("%q is a block", name), `Write it with braces and without "=".`)
		default:
			b.unknown(a.NameRange, "argument", name, b.arguments)
		}
	}
	for _, block := range b.syntax.Blocks {
		switch name := strings.ToLower(block.Type); {
		case slices.Contains(b.types, name):
		case slices.Contains(b.arguments, name):
			b.fail(block.TypeRange, fmt.Sprintf("%q is an argument", name), fmt.Sprintf(`Write "%s = …".`, name))
		default:
			b.unknown(block.TypeRange, "block", name, b.types)
		}
	}
}

// expression returns an argument, or nil.
func (b *body) expression(name string) hclsyntax.Expression {
	b.arguments = append(b.arguments, name)
	if a, ok := b.attributes[name]; ok {
		return a.Expr
	}
	return nil
}

func (b *body) require(name, example string) {
	if _, ok := b.attributes[name]; !ok {
		b.fail(b.at, fmt.Sprintf("Missing argument %q", name), fmt.Sprintf("Add a line such as: %s = %s", name, example))
	}
}

// each reads the blocks of a type that has no name.
func (b *body) each(kind string, read func(*body)) {
	b.types = append(b.types, kind)
	for _, block := range b.syntax.Blocks {
		if !strings.EqualFold(block.Type, kind) {
			continue
		}
		if len(block.Labels) > 0 {
			b.fail(block.LabelRanges[0], "Unexpected name", fmt.Sprintf("Write: %s { … }", kind))
		}
		inner := b.open(block.Body, block.TypeRange)
		read(inner)
		inner.close()
	}
}

// object reads an object as a block. It can have several fields on a line.
func (b *body) object(kind string, object *hclsyntax.ObjectConsExpr, read func(*body)) {
	inner := b.open(&hclsyntax.Body{}, object.OpenRange)
	for _, field := range object.Items {
		a := &hclsyntax.Attribute{Expr: field.ValueExpr, NameRange: field.KeyExpr.Range()}
		if b.store(kind, field.KeyExpr, &a.Name) {
			inner.define(a)
		}
	}
	read(inner)
	inner.close()
}

// named reads the blocks of a type that has a name.
func (b *body) named(kind string, read func(name string, b *body)) {
	b.labelled(kind, func(name string, inner *body) {
		read(name, inner)
		inner.close()
	})
}

// labelled is named for a caller that closes the blocks which it reads.
func (b *body) labelled(kind string, visit func(name string, b *body)) {
	b.types = append(b.types, kind)
	seen := map[string]hcl.Range{}
	for _, block := range b.syntax.Blocks {
		if !strings.EqualFold(block.Type, kind) {
			continue
		}
		if len(block.Labels) != 1 {
			b.fail(block.DefRange(), fmt.Sprintf("A %s needs one name", kind), fmt.Sprintf(`Write: %s "name" { … }`, kind))
			continue
		}
		name := b.checkName(word{block.Labels[0], block.LabelRanges[0]})
		if first, taken := seen[name.text]; taken {
			b.fail(name.at, fmt.Sprintf("Duplicate %s %q", kind, name.text),
				"It is already declared at "+where(first)+". Merge the two, or rename one.")
		}
		seen[name.text] = name.at
		visit(name.text, b.open(block.Body, name.at))
	}
}

func (l *loader) checkName(w word) word {
	w.text = strings.ToLower(strings.TrimSpace(w.text))
	if len(w.text) > maxNameLength || !validName.MatchString(w.text) {
		l.fail(w.at, fmt.Sprintf("Invalid name %q", w.text), fmt.Sprintf(`A name has 1 to %d letters, digits, "_", "." and "-".`, maxNameLength))
	}
	return w
}

// constant returns the bool, float64 or string that e spells, or nil. A bare
// word is a string.
func constant(e hclsyntax.Expression) any {
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		switch e.Val.Type() {
		case cty.Bool:
			return e.Val.True()
		case cty.Number:
			x, _ := e.Val.AsBigFloat().Float64()
			return x
		case cty.String:
			return e.Val.AsString()
		}
	case *hclsyntax.TemplateExpr:
		var text strings.Builder
		for _, part := range e.Parts {
			s, _ := constant(part).(string)
			text.WriteString(s)
		}
		return text.String()
	case *hclsyntax.UnaryOpExpr:
		if x, ok := constant(e.Val).(float64); ok && e.Op == hclsyntax.OpNegate {
			return -x
		}
	case *hclsyntax.ScopeTraversalExpr:
		if len(e.Traversal) == 1 {
			return e.Traversal.RootName()
		}
	case *hclsyntax.ObjectConsKeyExpr:
		return constant(e.Wrapped)
	}
	return nil
}

// truth reads true and false, in any letter case and with or without quotes.
func truth(v any) (value, ok bool) {
	switch v := v.(type) {
	case bool:
		return v, true
	case string:
		return strings.EqualFold(v, "true"), strings.EqualFold(v, "true") || strings.EqualFold(v, "false")
	}
	return false, false
}

func whole(v any) (int, bool) {
	x, ok := v.(float64)
	return int(x), ok && x == math.Trunc(x) && math.Abs(x) <= 1<<53
}

// get reads an argument into a *string, *bool, *int, *uint32, *float64 or
// *[]string, and reports whether it did.
func (b *body) get(name string, into any) bool {
	e := b.expression(name)
	return e != nil && b.store(name, e, into)
}

func (l *loader) store(name string, e hclsyntax.Expression, into any) bool {
	v, ok, want := constant(e), false, ""
	switch into := into.(type) {
	case *string:
		*into, ok = v.(string)
		*into, want = strings.TrimSpace(*into), "text in quotes"
	case *bool:
		*into, ok = truth(v)
		want = "true or false"
	case *float64:
		*into, ok = v.(float64)
		want = "a number"
	case *int:
		*into, ok = whole(v)
		ok, want = ok && *into >= 0, "a whole number, 0 or more"
	case *uint32:
		*into, ok = identifier(v)
		want = `a number, or text such as "0x1002"`
	case *[]string:
		*into, ok = texts(l.list(name, e)), true
	}
	if !ok {
		l.fail(e.Range(), fmt.Sprintf("Invalid value for %q", name), "It must be "+want+".")
	}
	return ok
}

// fill reads the fields of a struct, under their JSON names.
func (b *body) fill(target any) {
	for field, v := range reflect.ValueOf(target).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if numbers, ok := v.Addr().Interface().(*map[string]float64); ok {
			*numbers = b.numbers(name)
		} else {
			b.get(name, v.Addr().Interface())
		}
	}
}

// keyword reads text that must be one of the choices.
func (b *body) keyword(name string, choices ...string) (text string) {
	if b.get(name, &text) {
		text = strings.ToLower(text)
		if !slices.Contains(choices, text) {
			b.unknown(b.attributes[name].Expr.Range(), name, text, choices)
			return ""
		}
	}
	return text
}

// items returns the elements of a list. A lone value is a list of one.
func items(e hclsyntax.Expression) []hclsyntax.Expression {
	switch e := e.(type) {
	case nil:
		return nil
	case *hclsyntax.TupleConsExpr:
		return e.Exprs
	}
	return []hclsyntax.Expression{e}
}

func (l *loader) list(name string, e hclsyntax.Expression) (words []word) {
	for _, item := range items(e) {
		if w := (word{at: item.Range()}); l.store(name, item, &w.text) {
			words = append(words, w)
		}
	}
	return words
}

func (b *body) words(name string) []word { return b.list(name, b.expression(name)) }

// names reads a list of names, in lower case.
func (b *body) names(name string) []word {
	words := b.words(name)
	for i := range words {
		words[i] = b.checkName(words[i])
	}
	return words
}

// variables reads a list of environment variables.
func (b *body) variables(name string) []string {
	words := b.words(name)
	for i, w := range words {
		if !validVariable.MatchString(w.text) {
			b.fail(w.at, fmt.Sprintf("Invalid variable name %q", w.text), `It may have letters, digits and "_".`)
		}
		words[i].text = strings.ToUpper(w.text)
	}
	return texts(words)
}

// pairs reads names with values, written as a block or as an object.
func (b *body) pairs(name string, read func(key word, value hclsyntax.Expression)) {
	b.each(name, func(inner *body) {
		for _, a := range inOrder(inner.attributes) {
			key := strings.ToLower(a.Name)
			read(word{key, a.NameRange}, inner.expression(key))
		}
	})
	switch e := b.expression(name).(type) {
	case nil:
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			if key := (word{at: item.KeyExpr.Range()}); b.store(name, item.KeyExpr, &key.text) {
				read(b.checkName(key), item.ValueExpr)
			}
		}
	default:
		b.fail(e.Range(), fmt.Sprintf("Invalid value for %q", name), fmt.Sprintf("Write: %s = { name = value }", name))
	}
}

func (b *body) numbers(name string) (numbers map[string]float64) {
	b.pairs(name, func(key word, e hclsyntax.Expression) {
		if x := 0.0; b.store(key.text, e, &x) {
			if numbers == nil {
				numbers = map[string]float64{}
			}
			numbers[key.text] = x
		}
	})
	return numbers
}

func texts(words []word) []string { return lo.Map(words, func(w word, _ int) string { return w.text }) }
