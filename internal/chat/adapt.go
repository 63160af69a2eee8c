package chat

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// MistralIDLength is that of a call's ID. Mistral's templates refuse any other.
const MistralIDLength = 9

// adapt gives a conversation's tools and calls the shape that the template's format needs.
func (t *Template) adapt(c Conversation) Conversation {
	if len(c.Tools) == 0 && !slices.ContainsFunc(c.Messages, func(m Message) bool { return len(m.Calls) > 0 }) {
		return c
	}
	switch t.CallFormat() {
	case GeneralCalls:
		c.Messages, c.Tools = inGeneralForm(c.Messages, c.Tools), nil
	case MistralCalls, MistralListCalls:
		c.Messages = withShortIDs(c.Messages)
	case HarmonyCalls:
		c.Messages = splitCalls(c.Messages) // the template would drop all but the first
	case DeepSeekCalls, GLMCalls:
		c.Messages = inOrderOfCalls(c.Messages) // nothing else says which call a result is for
	default:
	}
	return c
}

// withShortIDs derives each ID from the caller's alone, so that a history that grows keeps its start.
func withShortIDs(messages []Message) []Message {
	short := func(id string) string {
		if len(id) == MistralIDLength && strings.Trim(id, string(lo.AlphanumericCharset)) == "" {
			return id
		}
		sum := sha256.Sum256([]byte(id))
		return base32.StdEncoding.EncodeToString(sum[:])[:MistralIDLength]
	}
	return lo.Map(messages, func(m Message, _ int) Message {
		if m.Role == ToolResult {
			m.CallID = short(m.CallID)
		}
		m.Calls = slices.Clone(m.Calls)
		for i := range m.Calls {
			m.Calls[i].ID = short(m.Calls[i].ID)
		}
		return m
	})
}

// inOrderOfCalls sorts the results that follow a turn as its calls are, if their IDs tell.
func inOrderOfCalls(messages []Message) []Message {
	messages = slices.Clone(messages)
	for i, m := range messages {
		if len(m.Calls) < 2 {
			continue
		}
		numbers := map[string]int{}
		for number, call := range m.Calls {
			numbers[call.ID] = number
		}
		end := i + 1
		for end < len(messages) && messages[end].Role == ToolResult && lo.HasKey(numbers, messages[end].CallID) {
			end++
		}
		slices.SortStableFunc(messages[i+1:end], func(a, b Message) int { return numbers[a.CallID] - numbers[b.CallID] })
	}
	return messages
}

const generalInstruction = `You can call these tools:

%s

To call one, write the following, with a JSON object that fits the tool's parameters. Write it again for each further call.

<tool_call>
{"name": "the tool's name", "arguments": {"a parameter": "its value"}}
</tool_call>

Each result comes back in a <tool_response>. If you need no tool, just answer.`

// inGeneralForm makes tools, calls and results the text of the system, the assistant and the user, which any template takes.
func inGeneralForm(messages []Message, tools []Tool) (plain []Message) {
	paragraphs := func(texts ...string) string { return strings.Join(lo.Compact(texts), "\n\n") }
	names := map[string]string{} // of the tools, by their calls' IDs
	for _, m := range messages {
		texts := []string{m.Content}
		for _, call := range m.Calls {
			names[call.ID] = call.Name
			texts = append(texts, fmt.Sprintf("<tool_call>\n{\"name\": %s, \"arguments\": %s}\n</tool_call>", jsontree.Quote(call.Name), jsontree.Spell(call.Arguments)))
		}
		m.Content, m.Calls = paragraphs(texts...), nil
		if m.Role == ToolResult {
			m = Message{Role: ToolResult, Content: fmt.Sprintf("<tool_response name=\"%s\">\n%s\n</tool_response>", cmp.Or(m.Name, names[m.CallID]), m.Content)}
		}
		plain = append(plain, m)
	}
	if n := len(messages); n > 0 && len(messages[n-1].Calls) > 0 {
		plain = append(plain, Message{Role: User}) // a call ends its turn
	}
	plain = foldResults(plain)
	if len(tools) == 0 {
		return plain
	}
	if leadingSystem(plain) == 0 {
		plain = slices.Insert(plain, 0, Message{Role: System})
	}
	lines := lo.Map(tools, func(tool Tool, _ int) string {
		return jsontree.Spell(object("name", tool.Name, "description", tool.Description, "parameters", tool.Parameters))
	})
	plain[0].Content = paragraphs(plain[0].Content, fmt.Sprintf(generalInstruction, strings.Join(lines, "\n")))
	return plain
}
