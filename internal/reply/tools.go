package reply

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/schema"
)

const (
	callOpen, callClose         = "<tool_call>", "</tool_call>"
	functionOpen, functionClose = "<function=", "</function>"
	pythonTag                   = "<|python_tag|>"
)

// Call is a tool's name and a JSON object.
type Call struct {
	Name      string
	Arguments json.RawMessage
}

// Tools is the calls that a reply may make, in one format.
type Tools struct {
	format    chat.CallFormat
	single    bool
	arguments map[string]schema.Arguments
	// open and close are the markers around a call. Llama's format has no close.
	open, close string
	// call is what stands between them, and start is as much after open as shows that a call is meant.
	call, start grammar.Rule
	// head is the start that tells a call with no marker from an answer in JSON.
	head grammar.Rule
}

// NewTools compiles some tools' schemas, and fails if a strict one's cannot be enforced.
// The format must be a known one. With single, a reply ends with its first call.
func NewTools(format chat.CallFormat, tools []chat.Tool, single bool) (*Tools, error) {
	type (
		seq  = grammar.Sequence
		text = grammar.Literal
	)
	t, gap := &Tools{format: format, single: single, open: callOpen, close: callClose}, grammar.Gap{}
	if err := t.compile(tools); err != nil {
		return nil, err
	}
	var names, named []grammar.Word
	for _, tool := range tools {
		word, arguments := grammar.Word{Text: jsontree.Quote(tool.Name)}, t.arguments[tool.Name].Rule
		names = append(names, word)
		switch format {
		case chat.TaggedCalls:
			word = grammar.Word{Text: tool.Name + ">\n", Then: seq{arguments, text(functionClose)}}
		case chat.LlamaCalls:
			word.Then = seq{text(","), gap, text(`"parameters":`), gap, arguments, gap, text("}")}
		default:
			word.Then = seq{text(","), gap, text(`"arguments":`), gap, arguments, gap, text("}")}
		}
		named = append(named, word)
	}
	lead := seq{text("{"), gap, text(`"name":`), gap}
	switch format {
	case chat.TaggedCalls:
		lead = seq{text(functionOpen)}
	case chat.LlamaCalls:
		// Llama often starts as the tool's definition does.
		lead = seq{text("{"), gap, grammar.Optional(seq{text(`"type":`), gap, text(`"function",`), gap}), text(`"name":`), gap}
		t.open, t.close, t.single, t.head = pythonTag, "", true, seq{lead, grammar.Words(names)}
	}
	t.start, t.call = seq{gap, lead[0]}, seq{lead, grammar.Words(named)}
	return t, nil
}

// compile takes the strict tools first, so that the others cannot spend the budget that they need.
func (t *Tools) compile(tools []chat.Tool) error {
	t.arguments = map[string]schema.Arguments{}
	compiler := schema.NewCompiler()
	for _, tool := range slices.Concat(lo.FilterReject(tools, func(tool chat.Tool, _ int) bool { return tool.Strict })) {
		arguments, err := compiler.Arguments(tool.Parameters, t.format == chat.TaggedCalls, tool.Strict)
		if err != nil {
			return fmt.Errorf("the tool %q is strict, but its schema is refused: %w", tool.Name, err)
		}
		t.arguments[tool.Name] = arguments
	}
	return nil
}

// decode reads a call's text, markers included.
func (t *Tools) decode(text string) (call Call, ok bool) {
	if t.format != chat.TaggedCalls {
		var fields struct {
			Name                  string
			Arguments, Parameters json.RawMessage
		}
		err := json.Unmarshal([]byte(text[strings.IndexByte(text, '{'):strings.LastIndexByte(text, '}')+1]), &fields)
		return Call{fields.Name, append(fields.Arguments, fields.Parameters...)}, err == nil
	}
	_, text, _ = strings.Cut(text[:strings.LastIndex(text, functionClose)], functionOpen)
	name, text, _ := strings.Cut(text, ">\n")
	arguments, ok := t.arguments[name].JSON(text)
	return Call{name, json.RawMessage(arguments)}, ok
}
