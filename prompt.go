package jacquard

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// chatPrompt has the template write a conversation, and says whose fault it is if that fails.
func (m *Model) chatPrompt(ctx context.Context, template *chat.Prompter, c chat.Conversation) (chat.Prompt, error) {
	prompt, err := template.Prompt(ctx, c, m.run.Context)
	if long, ok := errors.AsType[*tokenizer.LimitError](err); ok {
		return prompt, contextError(long, m.run.Context)
	}
	if err != nil && ctx.Err() == nil {
		return prompt, &RequestError{"Messages", err}
	}
	return prompt, err
}

// admit refuses a long conversation that cannot fit the context, before anything parses or copies its texts.
func (m *Model) admit(ctx context.Context, template *chat.Prompter, messages []Message, tools []Tool) error {
	thought, _ := template.Thought()
	bytes := sizer{measure: func(text string) int { return len(text) }, thought: thought}
	if bytes.add(messages, tools); bytes.written+bytes.optional+bytes.json <= tokenizer.ShortText {
		return nil
	}
	tokens := sizer{measure: func(text string) int { return m.tokenizer.words.Fewest(ctx, text) }, thought: thought}
	if tokens.add(messages, tools); ctx.Err() != nil {
		return ctx.Err()
	}
	// A template's own JSON does without most escapes and white space.
	const shrinkage = 16
	if fewest := max(tokens.written+tokens.json/shrinkage, tokens.optional); fewest > m.run.Context {
		return &ContextError{Tokens: fewest, Context: m.run.Context, AtLeast: true}
	}
	return nil
}

// sizer measures a conversation's texts.
type sizer struct {
	measure func(string) int
	thought chat.Thought
	// written adds up the texts that every template writes, and json the schemas and arguments.
	// Others may be left out, such as the reasoning of earlier turns, so optional is only the longest of those.
	written, json, optional int
}

func (s *sizer) add(messages []Message, tools []Tool) {
	for _, m := range messages {
		s.written++ // the least that sets a turn off
		s.addOptional(m.Reasoning, m.Name, m.ToolCallID)
		switch end := strings.LastIndex(m.Content, s.thought.Close); {
		case len(m.ToolCalls) > 0:
			s.addOptional(m.Content)
		case m.Role == chat.Assistant && end >= 0:
			s.addOptional(m.Content[:end])
			s.written += s.measure(m.Content[end+len(s.thought.Close):])
		default:
			s.written += s.measure(m.Content)
		}
		for _, call := range m.ToolCalls {
			s.addOptional(call.ID, call.Name)
			s.addJSON(call.Arguments)
		}
	}
	for _, tool := range tools {
		s.written += s.measure(tool.Description)
		s.addJSON(tool.Parameters)
	}
}

func (s *sizer) addOptional(texts ...string) {
	for _, text := range texts {
		s.optional = max(s.optional, s.measure(text))
	}
}

func (s *sizer) addJSON(text []byte) {
	for part := range slices.Chunk(text, tokenizer.ShortText) {
		s.json += s.measure(string(part))
	}
}
