package jacquard

import "encoding/json"

// Message is one turn of a chat. Its texts stay text: the spelling of a control token never becomes that token.
// If the last is the assistant's and has no calls, the reply goes on with its Content, or failing that its Reasoning.
type Message struct {
	// Role is "system", "user", "assistant" or "tool".
	Role    string
	Content string
	// Name tells speakers of one role apart, or names the tool that answers. The template decides whether the model sees it.
	Name string
	// Reasoning and ToolCalls are an assistant's, as its reply had them.
	Reasoning string
	ToolCalls []ToolCall
	// ToolCallID names the call that a tool's message answers.
	ToolCallID string
}

// Tool is a function that the model may ask the program to call.
type Tool struct {
	// Name is up to 128 letters, digits or any of _.:/-
	Name, Description string
	// Parameters is a JSON Schema for the object of arguments. Empty means that there are none.
	Parameters json.RawMessage
	// Strict holds a call to all of that schema, and refuses the request if some keyword cannot be enforced.
	// Otherwise such a keyword only guides the model.
	Strict bool
}

// ToolCall is the model's request to call a [Tool].
type ToolCall struct {
	// ID is for the [Message] that carries the result.
	ID   string
	Name string
	// Arguments is a JSON object.
	Arguments json.RawMessage
}
