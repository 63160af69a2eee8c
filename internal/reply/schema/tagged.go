package schema

import (
	"regexp"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// Chat templates print values as Python does, so the models that make tagged calls have learnt these spellings.
var (
	inPython   = map[string]string{"true": "True", "false": "False", "null": "None"}
	fromPython = lo.Invert(inPython)
	// stringOrPython matches strings too, so as not to look inside them.
	stringOrPython = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|True|False|None`)
)

// JSON returns the object that one of the rule's texts stands for.
func (a Arguments) JSON(text string) (object string, ok bool) {
	n := a.notation
	if n.Quote != "" {
		return quotedToJSON(n.Quote, text), true
	}
	if !n.Tagged() {
		return text, true
	}
	// Alternatives may give one key different types, so all values are read by the same one.
	form, ok := lo.Find(a.objects, func(o *grammar.Object) bool { return grammar.Matches(o, text) })
	if !ok {
		return "", false
	}
	var members []string
	for text != "" {
		name, rest, _ := strings.Cut(strings.TrimPrefix(text, n.KeyOpen), n.KeyClose)
		if n.Loose {
			rest = strings.TrimPrefix(rest, "\n")
		}
		rest = strings.TrimPrefix(rest, n.ValueOpen)
		rule := ruleOfKey(form, name)
		end, found := endOf(rule, rest, n.ValueClose)
		if !found {
			return "", false
		}
		members = append(members, jsontree.Quote(name)+": "+a.value(rule, rest[:end]))
		text = strings.TrimPrefix(rest[end+len(n.ValueClose):], "\n")
	}
	return "{" + strings.Join(members, ", ") + "}", true
}

// End finds the closing tag that follows the arguments at the start of a text, and any empty line after them.
func (a Arguments) End(text, closing string) (at int, found bool) {
	return endOf(grammar.Sequence{a.Rule, grammar.Optional(grammar.Literal("\n"))}, text, closing)
}

// endOf finds the first closing tag that follows one of a rule's texts. Those before it lie within strings.
func endOf(rule grammar.Rule, text, closing string) (at int, found bool) {
	state := grammar.Start(rule)
	for ; at < len(text) && len(state) > 0; at++ {
		if strings.HasPrefix(text[at:], closing) && state.MayEnd() {
			return at, true
		}
		state = state.Read(text[at])
	}
	return 0, false
}

func ruleOfKey(form *grammar.Object, name string) grammar.Rule {
	p, known := lo.Find(form.Properties, func(p grammar.Property) bool { return p.Name == name })
	if known {
		return p.Value
	}
	return form.Extra
}

// value is a string, unless the notation says otherwise or the text is another value that the schema allows there.
func (a Arguments) value(rule grammar.Rule, text string) string {
	var isString bool
	if a.notation.IsString == "" {
		ref, _ := rule.(*grammar.Ref)
		isString = !grammar.Matches(a.others[ref], text)
	} else {
		text, isString = strings.CutPrefix(text, a.notation.IsString)
	}
	if isString {
		return jsontree.Quote(text)
	}
	text = strings.TrimPrefix(text, a.notation.IsOther)
	return stringOrPython.ReplaceAllStringFunc(text, func(found string) string { return lo.ValueOr(fromPython, found, found) })
}
