package chat

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/internal/tokenizer"
)

// Start is where in the assistant's turn a reply starts.
type Start int

// The starts.
const (
	// NewTurn leaves it to the model to open its reasoning, or not.
	NewTurn Start = iota
	// NewThought is just after the opening of the reasoning, and AfterThought just after its end.
	NewThought
	AfterThought
	// MidThought and MidAnswer are after text that the caller gave.
	MidThought
	MidAnswer
)

// draft is a prompt's text, and the places in it that are to be markers.
type draft struct {
	text   string
	places []tokenizer.Place
	start  Start
}

// agrees reports whether two drafts have the same structure.
func (d draft) agrees(other draft) bool {
	return d.start == other.start && slices.EqualFunc(d.places, other.places, func(a, b tokenizer.Place) bool { return a.ID == b.ID })
}

// withoutPlaceholder drops a last message of the assistant's that has nothing in it.
func withoutPlaceholder(c Conversation) Conversation {
	if last := len(c.Messages) - 1; last >= 0 {
		m := c.Messages[last]
		if m.Role == Assistant && m.Content == "" && m.Reasoning == "" && len(m.Calls) == 0 {
			c.Messages = c.Messages[:last]
		}
	}
	return c
}

// continuation says which part of the last message a reply goes on with, if any. A call ends its turn.
func continuation(messages []Message) Start {
	if len(messages) == 0 {
		return NewTurn
	}
	switch last := messages[len(messages)-1]; {
	case last.Role != Assistant || len(last.Calls) > 0:
		return NewTurn
	case last.Content == "" && last.Reasoning != "":
		return MidThought
	}
	return MidAnswer
}

// write renders a conversation up to where the reply starts, given its continuation.
func (t *Template) write(ctx context.Context, c Conversation, start Start) (d draft, err error) {
	if start == NewTurn {
		d, err = t.writeNewTurn(ctx, c)
	} else {
		d, err = t.writeUnfinished(ctx, c, start)
	}
	if c.NoReasoning {
		d = t.closeThought(d) // not every template has a switch for it
	}
	return d, err
}

func (t *Template) writeNewTurn(ctx context.Context, c Conversation) (draft, error) {
	text, err := t.render(ctx, c, true)
	d, end := draft{text: text}, strings.TrimSpace(text)
	switch {
	case strings.HasSuffix(end, t.thought.Open):
		d.start = NewThought
	case strings.HasSuffix(end, t.thought.Close):
		d.start = AfterThought
	}
	return d, err
}

func (t *Template) closeThought(d draft) draft {
	if d.start == NewThought || d.start == MidThought {
		d.text, d.start = d.text+"\n"+t.thought.Close+"\n\n", AfterThought
	}
	return d
}

// writeUnfinished does as transformers' continue_final_message does: it ends the
// last message with a tag, and cuts the text where the template has put that.
func (t *Template) writeUnfinished(ctx context.Context, c Conversation, start Start) (draft, error) {
	history, last := c.Messages[:len(c.Messages)-1], c.Messages[len(c.Messages)-1]
	tagged := last
	field := &tagged.Content
	if start == MidThought {
		field = &tagged.Reasoning
	}
	// No filter changes digits, and the space shows whether the template trims.
	begun, tag := *field, fmt.Sprintf("%020d", rand.Uint64())
	*field += tag + " "
	c.Messages = append(slices.Clip(history), tagged)
	text, err := t.render(ctx, c, false)
	if at := strings.LastIndex(text, tag); at >= 0 {
		trims := !strings.HasPrefix(text[at+len(tag):], " ")
		text = strings.ReplaceAll(text[:at], tag+" ", "")
		if trims && strings.TrimSpace(begun) != "" {
			text = strings.TrimRightFunc(text, isSpace)
		}
		return draft{text: strings.ReplaceAll(text, tag, ""), start: start}, nil
	}
	if err != nil && continuation(history) != NewTurn {
		return draft{}, err // two turns in a row, which fit can join
	}

	// The template does not write such a message, so it follows the opening of a new turn.
	c.Messages = history
	d, err := t.writeNewTurn(ctx, c)
	switch {
	case start == MidAnswer && d.start == NewThought:
		d.text += last.Reasoning
		d = t.closeThought(d)
	case start == MidThought && d.start != NewThought:
		d.text += t.thought.Open + "\n"
	}
	return draft{text: d.text + begun, start: start}, err
}
