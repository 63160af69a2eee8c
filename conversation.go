package jacquard

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/schema"
)

const maxTools = 512

var (
	errNoToolToRequire = errors.New("a call of a tool is required, but there are no tools")
	// toolName is what every format can write with no escapes.
	toolName = regexp.MustCompile(`^[\pL\pN_.:/-]{1,128}$`)
	roles    = map[string]string{
		"system": chat.System, "developer": chat.System, "user": chat.User, "assistant": chat.Assistant, "tool": chat.ToolResult,
	}
)

// newConversation checks what a template is to be given.
func newConversation(template *chat.Prompter, messages []Message, g Generation) (c chat.Conversation, err error) {
	c.Reasoning, c.NoReasoning = g.Reasoning, g.NoReasoning
	switch {
	case len(g.Tools) == 0 && g.RequireTool:
		return c, &RequestError{"RequireTool", errNoToolToRequire}
	case len(g.Tools) > 0 && template.CallFormat() == chat.UnknownCalls:
		return c, &RequestError{"Tools", ErrNoTools}
	}
	if c.Tools, err = readTools(g.Tools); err != nil {
		return c, &RequestError{"Tools", err}
	}
	for i, m := range messages {
		turn := chat.Message{Role: roles[m.Role], Content: m.Content, Reasoning: m.Reasoning, Name: m.Name, CallID: m.ToolCallID}
		if turn.Role == "" {
			return c, &RequestError{"Messages", fmt.Errorf("message %d has the role %.40q, but must have system, user, assistant or tool; a speaker goes in Name", i, m.Role)}
		}
		if len(m.ToolCalls) > 0 && template.CallFormat() == chat.UnknownCalls {
			return c, &RequestError{"Messages", fmt.Errorf("message %d has tool calls, but %w", i, ErrNoTools)}
		}
		for _, call := range m.ToolCalls {
			arguments, err := readObject(call.Arguments, `{}`, jsontree.Parse)
			if err != nil {
				return c, &RequestError{"Messages", fmt.Errorf("message %d calls %.128q with faulty arguments: %w", i, call.Name, err)}
			}
			turn.Calls = append(turn.Calls, chat.Call{ID: call.ID, Name: call.Name, Arguments: arguments})
		}
		c.Messages = append(c.Messages, turn)
	}
	return c, nil
}

func readTools(tools []Tool) (read []chat.Tool, err error) {
	if len(tools) > maxTools {
		return nil, fmt.Errorf("there are %d tools, but the limit is %d", len(tools), maxTools)
	}
	taken := map[string]bool{}
	for _, tool := range tools {
		switch {
		case !toolName.MatchString(tool.Name):
			return nil, fmt.Errorf("a tool is named %.128q, but a name must be 1 to 128 letters, digits or any of _.:/-", tool.Name)
		case taken[tool.Name]:
			return nil, fmt.Errorf("two tools are named %q; rename one", tool.Name)
		}
		parameters, err := readObject(tool.Parameters, `{"type": "object", "properties": {}}`, schema.Parse)
		if err != nil {
			return nil, fmt.Errorf("the tool %q has a faulty schema for its parameters: %w", tool.Name, err)
		}
		taken[tool.Name], read = true, append(read, chat.Tool{Name: tool.Name, Description: tool.Description, Parameters: parameters, Strict: tool.Strict})
	}
	return read, nil
}

// readObject takes text that is empty or null for the absent one.
func readObject(text []byte, absent string, parse func([]byte) (any, error)) (*jsontree.Object, error) {
	if text = bytes.TrimSpace(text); len(text) == 0 || string(text) == "null" {
		text = []byte(absent)
	}
	value, err := parse(text)
	object, ok := value.(*jsontree.Object)
	if err == nil && !ok {
		err = errors.New("it is not a JSON object")
	}
	return object, err
}
