package chat

import (
	"context"
	"slices"
	"strings"
)

// reasoningStyle is how a template deals with reasoning.
type reasoningStyle struct {
	// opens means that it opens the reasoning itself, so that a reply's raw text has only the closing marker.
	opens bool
	// splits means that it takes reasoning at the head of an assistant's text as it takes the field for it.
	splits bool
}

func (t *Template) findReasoningStyle() reasoningStyle {
	ctx, cancel := t.limit(context.Background())
	defer cancel()
	question := Message{Role: User, Content: "?"}
	// A template that cannot write these has the zero style.
	twice := func(answer Message) string {
		text, _ := t.render(ctx, Conversation{Messages: []Message{question, answer, question, answer}}, false)
		return strings.Join(strings.Fields(text), "")
	}
	inline := twice(Message{Role: Assistant, Content: t.thought.Open + "\nwhy\n" + t.thought.Close + "so"})
	apart := twice(Message{Role: Assistant, Reasoning: "why", Content: "so"})
	turn, _ := t.writeNewTurn(ctx, Conversation{Messages: []Message{question}, Reasoning: true})
	return reasoningStyle{opens: turn.start == NewThought, splits: inline != "" && inline == apart}
}

// splitReasoning deals with clients that send a reply back raw, with the reasoning at its head. Some templates
// split that off at the closing marker, which they cannot do through a mask, so it is done for them.
//
// Anywhere else in an assistant's text the marker is only quoted. A template that saw it would drop the text before it.
func (p *Prompter) splitReasoning(c Conversation) (sorted Conversation, quoted bool) {
	c.Messages = slices.Clone(c.Messages)
	for i, m := range c.Messages {
		head, answer, closed := strings.Cut(m.Content, p.thought.Close)
		if m.Role != Assistant || !closed {
			continue
		}
		thought, opened := strings.CutPrefix(strings.TrimSpace(head), p.thought.Open)
		if m.Reasoning != "" || !opened && !p.style().opens {
			quoted = true
			continue
		}
		quoted = quoted || strings.Contains(answer, p.thought.Close)
		if p.style().splits {
			c.Messages[i].Reasoning, c.Messages[i].Content = strings.Trim(thought, "\n"), strings.TrimLeft(answer, "\n")
		}
	}
	return c, quoted
}
