// Package reply knows the parts of a reply: its reasoning, its answer and its calls of tools.
// A [Form] says which it may have, gives the rule that holds a model to that, and takes a reply apart.
package reply

import (
	"errors"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/reply/grammar"
)

// Form is what a reply may be made of. The zero value is raw text.
type Form struct {
	// Thought, unless empty, has the markers of reasoning.
	Thought chat.Thought
	// Thinking means that the prompt has opened the reasoning, and MayThink that the model is expected to open it.
	Thinking, MayThink bool
	// Continued means that the prompt ends in the middle of the reasoning, if Thinking, or else of the answer.
	Continued bool
	// Answer, if not nil, is the rule for the answer.
	Answer grammar.Rule
	// Check, if not nil, says what is wrong with a whole answer, of which Begun stands in the prompt.
	Check func(answer string) error
	Begun string
	// Tools, if not nil, may be called in place of such an answer, or after a free one. MustCall rules out any answer.
	Tools    *Tools
	MustCall bool
	// Markers has the tokens that [Form.FindMarkers] found.
	Markers grammar.Markers
}

// Follow fits the form to where a chat's prompt leaves off. Its Answer and MustCall are set first.
func (f *Form) Follow(template *chat.Prompter, prompt chat.Prompt, noReasoning bool) error {
	f.Thought, f.MayThink = template.Thought()
	f.MayThink = f.MayThink && !noReasoning && prompt.Start == chat.NewTurn
	f.Thinking = prompt.Start == chat.NewThought || prompt.Start == chat.MidThought
	f.Continued = prompt.Start == chat.MidThought || prompt.Start == chat.MidAnswer
	if prompt.Start != chat.MidAnswer || f.Answer == nil || f.MustCall {
		return nil
	}
	f.Begun = strings.TrimLeft(prompt.Begun, " \t\r\n")
	f.Answer = grammar.After(f.Answer, f.Begun)
	if !grammar.Possible(f.Answer) {
		return errors.New("the reply is to go on with the assistant's last message, " +
			"but that is not the start of a value for the schema; mend it, or end with a message of the user's")
	}
	return nil
}

// FindMarkers looks the form's markers up in a vocabulary. Where that has a token for one, only
// that token is the marker, and the same characters in other tokens are text.
func (f *Form) FindMarkers(find Finder) {
	var texts []string
	switch f.Thought {
	case chat.Thought{}:
	case chat.HarmonyThought:
		texts = harmonyMarkers
	default:
		// Gemma's opening is a token and a word.
		texts = []string{strings.TrimSuffix(f.Thought.Open, "thought"), f.Thought.Close}
	}
	f.Markers = nil
	if f.Tools != nil {
		f.Markers = slices.Clone(f.Tools.markers)
		// The general form is taught in a message's text, where its tags are never tokens.
		if f.Tools.kind != chat.GeneralCalls && !f.harmony() {
			texts = append(texts, f.Tools.open, f.Tools.close)
		}
	}
	for _, text := range texts {
		id, ok := find(text)
		if ok && text != "" && len(f.Markers) < grammar.MaxMarkers {
			f.Markers = append(f.Markers, grammar.Marker{ID: id, Text: text})
		}
	}
}

func (f Form) harmony() bool { return f.Thought == chat.HarmonyThought }

func (f Form) marker(text string) grammar.Literal { return grammar.Literal(f.Markers.Spell(text)) }

func (f Form) exit(marker string, then grammar.Rule) grammar.Word {
	return grammar.Word{Text: f.Markers.Spell(marker), Then: then}
}

// Rule returns the rule for the whole reply, or nil if any text will do.
func (f Form) Rule() grammar.Rule {
	if f.Answer == nil && f.Tools == nil {
		return nil
	}
	if f.harmony() {
		return f.harmonyRule()
	}
	opening := grammar.Sequence{grammar.Blank(), f.marker(f.Thought.Open)}
	switch {
	case f.Thinking:
		return f.thinking()
	case f.Continued && f.Answer != nil && !f.MustCall:
		return f.Answer
	case f.Continued:
	case f.MayThink || f.Thought.Open != "" && f.free():
		return grammar.Either{f.rest(opening), grammar.Sequence{opening, f.thinking()}}
	}
	return f.rest(nil)
}

// free reports whether the answer may be any text, or none.
func (f Form) free() bool { return f.Answer == nil && !f.MustCall }

// thinking is the rule for reasoning that has been opened, and all that follows it.
func (f Form) thinking() grammar.Rule {
	prose := &grammar.Prose{Exits: []grammar.Word{f.exit(f.Thought.Close, f.rest(nil))}, MayEnd: f.free()}
	if f.Tools != nil {
		// A model may go straight from its reasoning into a call. But it may also just speak of the marker.
		calls := f.afterOpen(grammar.Sequence{f.marker(f.Thought.Close), grammar.Blank(), grammar.Optional(f.calls())})
		prose.Exits = append(prose.Exits, f.exit(f.Tools.open, grammar.Either{calls, grammar.Except(seq{gap, f.Tools.start}, prose)}))
	}
	return prose
}

// rest is the rule for what follows any reasoning. Free text does not start with one of opening's texts.
func (f Form) rest(opening grammar.Rule) grammar.Rule {
	var bound grammar.Either
	if f.Tools != nil {
		bound = append(bound, f.calls())
	}
	if f.Answer != nil && !f.MustCall {
		bound = append(bound, f.Answer)
	}
	if !f.free() {
		return grammar.Sequence{grammar.Blank(), bound}
	}
	var heads grammar.Either
	if opening != nil {
		heads = append(heads, opening)
	}
	if f.Tools.head == nil {
		return grammar.Except(heads, &grammar.Prose{Exits: []grammar.Word{f.exit(f.Tools.open, f.afterOpen())}, MayEnd: true})
	}
	heads = append(heads, grammar.Sequence{grammar.Blank(), grammar.Either{f.marker(f.Tools.open), f.Tools.head}})
	return grammar.Either{grammar.Except(heads, &grammar.Prose{MayEnd: true}), grammar.Sequence{grammar.Blank(), bound}}
}

// body is one call, after its opening marker.
func (f Form) body() grammar.Rule {
	if f.Tools.close == "" {
		return grammar.Sequence{grammar.Gap{}, f.Tools.call}
	}
	return grammar.Sequence{grammar.Gap{}, f.Tools.call, grammar.Gap{}, f.marker(f.Tools.close)}
}

// markedCall is one call that has its opening marker.
func (f Form) markedCall() grammar.Rule { return grammar.Sequence{f.marker(f.Tools.open), f.body()} }

// call is one call, which in Llama's format may do without a marker.
func (f Form) call() grammar.Rule {
	if f.harmony() {
		return f.harmonyCall()
	}
	if f.Tools.head != nil {
		return grammar.Either{f.markedCall(), f.Tools.call}
	}
	return f.markedCall()
}

// calls is all of a reply's.
func (f Form) calls() grammar.Rule {
	if f.Tools.single {
		return f.call()
	}
	return grammar.Sequence{f.marker(f.Tools.open), f.afterOpen()}
}

// afterOpen is calls without the first marker. One of the endings may follow them.
func (f Form) afterOpen(endings ...grammar.Rule) grammar.Rule {
	if f.Tools.single {
		return f.body()
	}
	more := new(grammar.Ref)
	rule := grammar.Sequence{f.body(), grammar.Blank(), more}
	more.Either = append(grammar.Either{grammar.Literal(""), grammar.Sequence{f.marker(f.Tools.open), rule}}, endings...)
	more.Refresh()
	return rule
}
