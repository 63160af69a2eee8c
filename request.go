package jacquard

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/reply"
	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/sample"
	"github.com/jacquard/jacquard/internal/reply/schema"
)

// request is a reply that has been checked, and needs only a sequence to run on.
type request struct {
	model *Model
	// tokens is the prompt, and then the reply so far too.
	tokens     []int32
	generation Generation
	// budget is the most tokens that the reply may have.
	budget  int
	sampler *sample.Sampler
	form    reply.Form
	guide   *grammar.Guide // nil if any text will do
}

func (m *Model) chatRequest(ctx context.Context, messages []Message, g Generation) (*request, error) {
	template, err := m.template()
	if err != nil {
		return nil, &RequestError{"Messages", err}
	}
	done, err := m.admit(ctx, template, messages, g.Tools)
	if err != nil {
		return nil, err
	}
	defer done()
	conversation, err := newConversation(template, messages, g)
	if err != nil {
		return nil, err
	}
	prompt, err := m.chatPrompt(ctx, template, conversation)
	if err != nil {
		return nil, err
	}

	form := reply.Form{MustCall: g.RequireTool}
	form.Thought, form.MayThink = template.Thought()
	form.Thinking = prompt.Start == chat.NewThought || prompt.Start == chat.MidThought
	form.Continued = prompt.Start == chat.MidThought || prompt.Start == chat.MidAnswer
	form.MayThink = form.MayThink && !g.NoReasoning && prompt.Start == chat.NewTurn
	if len(g.Tools) > 0 {
		if form.Tools, err = reply.NewTools(template.CallFormat(), conversation.Tools, g.SingleTool); err != nil {
			return nil, &RequestError{"Tools", err}
		}
	}
	if form.Answer, err = answerRule(g); err != nil {
		return nil, err
	}
	if prompt.Start == chat.MidAnswer && form.Answer != nil && !form.MustCall {
		form.Answer = grammar.After(form.Answer, strings.TrimLeft(prompt.Begun, " \t\r\n"))
		if !grammar.Possible(form.Answer) {
			return nil, &RequestError{"Messages", errors.New("the reply is to go on with the assistant's last message, " +
				"but that is not the start of a value for the schema; mend it, or end with a message of the user's")}
		}
	}
	return m.newRequest("Messages", prompt.Tokens, g, form)
}

// answerRule is nil if there is no schema.
func answerRule(g Generation) (grammar.Rule, error) {
	if len(g.Schema) == 0 {
		return nil, nil
	}
	rule, err := schema.Compile(g.Schema)
	if err != nil {
		return nil, &RequestError{"Schema", err}
	}
	return rule, nil
}

func (m *Model) textRequest(ctx context.Context, prompt string, g Generation) (*request, error) {
	switch {
	case len(g.Tools) > 0:
		return nil, &RequestError{"Tools", errors.New("tools go through the chat template, so they need a chat and not a raw prompt")}
	case g.RequireTool:
		return nil, &RequestError{"RequireTool", errNoToolToRequire}
	}
	tokens, err := m.tokenizer.EncodePrompt(ctx, prompt, m.run.Context)
	if err != nil {
		return nil, err
	}
	answer, err := answerRule(g)
	if err != nil {
		return nil, err
	}
	return m.newRequest("Prompt", tokens, g, reply.Form{Answer: answer})
}

// newRequest blames a fault in the prompt on the field that it came from.
func (m *Model) newRequest(field string, prompt []int32, g Generation, form reply.Form) (_ *request, err error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	r := &request{model: m, tokens: prompt, generation: g, form: form}
	if r.sampler, err = m.sampling.Sampler(sample.Settings(g.Sampling), m.facts.Vocabulary); err != nil {
		return nil, &RequestError{"Sampling", err}
	}
	if len(r.tokens) == 0 {
		return nil, &RequestError{field, errors.New("the prompt is empty; give the model some text to go on from")}
	}
	room := m.run.Context + 1 - len(r.tokens) // the last token needs no place in the cache
	r.budget = min(cmp.Or(g.MaxTokens, room), room)
	words := m.tokenizer.words
	r.form.FindMarkers(words.Marker)
	if rule := r.form.Rule(); rule != nil {
		r.guide = grammar.NewGuide(rule, words.Lexicon(), r.form.Markers)
	}
	return r, nil
}
