package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/schema"
)

const maxTools, maxToolName = 512, 128

var roles = map[string]string{
	"system": System, "developer": System, "user": User, "assistant": Assistant, "tool": ToolResult,
}

// InToolName reports whether a tool's name may have a character: every format can write it with no escapes.
func InToolName(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsNumber(r) || strings.ContainsRune("_.:/-", r)
}

// Request is a conversation as its caller gave it: unchecked, and with its JSON still text.
type Request struct {
	// Message gives each of Count messages, so that a list that will be refused is never copied.
	Count   int
	Message func(i int) RawMessage
	Tools   []RawTool
}

// RawMessage is a [Message] in a [Request].
type RawMessage struct {
	Role, Content, Name, Reasoning, ToolCallID string
	ToolCalls                                  []RawCall
}

// RawCall is a [Call] in a [Request].
type RawCall struct {
	ID, Name  string
	Arguments json.RawMessage
}

// RawTool is a [Tool] in a [Request].
type RawTool struct {
	Name, Description string
	Parameters        json.RawMessage
	Strict            bool
}

// ReadMessages checks and parses a request's messages.
func (t *Template) ReadMessages(r Request) (read []Message, err error) {
	for i := range r.Count {
		m := r.Message(i)
		turn := Message{Role: roles[m.Role], Content: m.Content, Reasoning: m.Reasoning, Name: m.Name, CallID: m.ToolCallID}
		if turn.Role == "" {
			return nil, fmt.Errorf("message %d has the role %.40q, but must have system, user, assistant or tool; a speaker goes in Name", i, m.Role)
		}
		for _, call := range m.ToolCalls {
			arguments, err := readObject(call.Arguments, `{}`, jsontree.Parse)
			if err != nil {
				return nil, fmt.Errorf("message %d calls %.128q with faulty arguments: %w", i, call.Name, err)
			}
			turn.Calls = append(turn.Calls, Call{ID: call.ID, Name: call.Name, Arguments: arguments})
		}
		read = append(read, turn)
	}
	return read, nil
}

// ReadTools checks and parses a request's tools.
func (t *Template) ReadTools(tools []RawTool) (read []Tool, err error) {
	if len(tools) > maxTools {
		return nil, fmt.Errorf("there are %d tools, but the limit is %d", len(tools), maxTools)
	}
	taken := map[string]bool{}
	for _, tool := range tools {
		switch {
		case tool.Name == "" || strings.TrimFunc(tool.Name, InToolName) != "" || utf8.RuneCountInString(tool.Name) > maxToolName:
			return nil, fmt.Errorf("a tool is named %.128q, but a name must be 1 to 128 letters, digits or any of _.:/-", tool.Name)
		case taken[tool.Name]:
			return nil, fmt.Errorf("two tools are named %q; rename one", tool.Name)
		}
		parameters, err := readObject(tool.Parameters, `{"type": "object", "properties": {}}`, schema.Parse)
		if err != nil {
			return nil, fmt.Errorf("the tool %q has a faulty schema for its parameters: %w", tool.Name, err)
		}
		taken[tool.Name] = true
		read = append(read, Tool{Name: tool.Name, Description: tool.Description, Parameters: parameters, Strict: tool.Strict})
	}
	return read, nil
}

// readObject takes text that is empty or null for the absent one.
func readObject(text []byte, absent string, parse func([]byte) (any, error)) (*jsontree.Object, error) {
	text = bytes.TrimSpace(text)
	if len(text) == 0 || string(text) == "null" {
		text = []byte(absent)
	}
	value, err := parse(text)
	object, ok := value.(*jsontree.Object)
	if err == nil && !ok {
		err = errors.New("it is not a JSON object")
	}
	return object, err
}
