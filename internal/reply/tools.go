package reply

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/schema"
)

// Call is a tool's name and a JSON object.
type Call struct {
	Name      string
	Arguments json.RawMessage
}

// Tools is the calls that a reply may make, in one format.
type Tools struct {
	format
	kind chat.CallFormat
	// single means that the opening marker comes only once.
	single    bool
	arguments map[string]schema.Arguments
	// markers has the tokens of the format's inner markers. They are the first of a form's.
	markers grammar.Markers
	// call is what stands between the format's markers, and start is as much of it as shows that a call is meant.
	call, start grammar.Rule
	// head is the start that tells a call with no marker from an answer in JSON. Most formats have no such calls.
	head grammar.Rule
}

// Finder returns the token that has some text, if a vocabulary has one.
type Finder func(text string) (id int32, ok bool)

// NewTools compiles some tools' schemas, and fails if a strict one's cannot be enforced.
// With single, a reply ends with its first call.
func NewTools(kind chat.CallFormat, tools []chat.Tool, single bool, find Finder) (*Tools, error) {
	t := &Tools{format: formats[kind], kind: kind, single: single}
	for _, text := range t.inner {
		if id, ok := find(text); ok {
			t.markers = append(t.markers, grammar.Marker{ID: id, Text: text, NeverText: true})
		}
	}
	if err := t.compile(tools); err != nil {
		return nil, err
	}
	t.rules(t)
	return t, nil
}

// compile takes the strict tools first, so that the others cannot spend the budget that they need.
func (t *Tools) compile(tools []chat.Tool) error {
	t.arguments = map[string]schema.Arguments{}
	compiler, notation := schema.NewCompiler(), t.notation.WithTokens(t.markers)
	for _, tool := range slices.Concat(lo.FilterReject(tools, func(tool chat.Tool, _ int) bool { return tool.Strict })) {
		arguments, err := compiler.Arguments(tool.Parameters, notation, tool.Strict)
		if err != nil {
			return fmt.Errorf("the tool %q is strict, but its schema is refused: %w", tool.Name, err)
		}
		t.arguments[tool.Name] = arguments
	}
	return nil
}

func (t *Tools) marker(text string) literal { return literal(t.markers.Spell(text)) }

// named is any tool's name, as spell writes it, and then what rest, if not nil, makes of the rule for its arguments.
func (t *Tools) named(spell func(name string) string, rest func(arguments grammar.Rule) grammar.Rule) grammar.Rule {
	var words []grammar.Word
	for name, arguments := range t.arguments {
		word := grammar.Word{Text: spell(name)}
		if rest != nil {
			word.Then = rest(arguments.Rule)
		}
		words = append(words, word)
	}
	return grammar.Words(words)
}

func followedBy(text string) func(string) string {
	return func(name string) string { return name + text }
}

// block is for a format that has all of a reply's calls after one marker.
func (t *Tools) block(one, separator grammar.Rule) grammar.Rule {
	if t.single {
		return one
	}
	t.single = true
	more := new(grammar.Ref)
	more.Either = grammar.Either{literal(""), seq{separator, one, more}}
	more.Refresh()
	return seq{one, more}
}

// calls reads what a form's rule for a call has matched. Of its markers, only the inner ones are still tokens.
func (t *Tools) calls(text string) (_ []Call, ok bool) {
	text = strings.TrimSuffix(strings.TrimPrefix(text, t.markers.Spell(t.open)), t.markers.Spell(t.close))
	return t.decode(t, strings.Trim(text, " \t\n"))
}

// read takes a tool's arguments in the format's notation.
func (t *Tools) read(name, arguments string) (_ []Call, ok bool) {
	object, ok := t.arguments[name].JSON(arguments)
	return []Call{{name, json.RawMessage(object)}}, ok
}

// cutName splits a text after the tool's name that it starts with.
func cutName(text string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, chat.InToolName)
	return text[:len(text)-len(rest)], rest
}
