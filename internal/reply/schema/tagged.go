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

// JSON returns the object that some tagged arguments stand for. It is not ok if they are not one of the rule's texts.
func (a Arguments) JSON(text string) (object string, ok bool) {
	// Alternatives may give one key different types, so all values are read by the same one.
	form, ok := lo.Find(a.objects, func(o *grammar.Object) bool { return grammar.Matches(o, text) })
	if !ok {
		return "", false
	}
	var members []string
	for text != "" {
		var name, value string
		name, text, _ = strings.Cut(strings.TrimPrefix(text, grammar.TagOpen), ">\n")
		value, text, _ = strings.Cut(text, grammar.TagClose+"\n")
		members = append(members, jsontree.Quote(name)+": "+a.value(form, name, value))
	}
	return "{" + strings.Join(members, ", ") + "}", true
}

// value is a string, unless the text is another value that the schema allows there.
func (a Arguments) value(form *grammar.Object, name, text string) string {
	rule := form.Extra
	p, known := lo.Find(form.Properties, func(p grammar.Property) bool { return p.Name == name })
	if known {
		rule = p.Value
	}
	ref, _ := rule.(*grammar.Ref)
	if !grammar.Matches(a.others[ref], text) {
		return jsontree.Quote(text)
	}
	return stringOrPython.ReplaceAllStringFunc(text, func(found string) string { return lo.ValueOr(fromPython, found, found) })
}
