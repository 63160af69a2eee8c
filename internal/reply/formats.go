package reply

import (
	"encoding/json"
	"strings"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

type (
	seq     = grammar.Sequence
	literal = grammar.Literal
)

const (
	callOpen, callClose         = "<tool_call>", "</tool_call>"
	functionOpen, functionClose = "<function=", "</function>"
	pythonTag                   = "<|python_tag|>"
	gemmaQuote, gemmaLead       = `<|"|>`, "call:"
	dsml                        = "｜DSML｜"
	invokeOpen, invokeClose     = "<" + dsml + `invoke name="`, "</" + dsml + "invoke>"
	mistralOpen                 = "[TOOL_CALLS]"
	mistralID, mistralArguments = "[CALL_ID]", "[ARGS]"
)

// format is how a family of models writes calls.
type format struct {
	// open and close are the markers around a call, or around all of a reply's.
	open, close string
	// inner is the markers between them.
	inner    []string
	notation grammar.Notation
	// rules sets those of a [Tools] whose arguments are compiled.
	rules func(t *Tools)
	// decode reads one of the texts of [Tools.call].
	decode func(t *Tools, text string) (calls []Call, ok bool)
}

var formats = map[chat.CallFormat]format{
	chat.GeneralCalls:     {open: callOpen, close: callClose, rules: qwenRules, decode: decodeJSON},
	chat.QwenCalls:        {open: callOpen, close: callClose, rules: qwenRules, decode: decodeJSON},
	chat.LlamaCalls:       {open: pythonTag, rules: llamaRules, decode: decodeJSON},
	chat.MistralListCalls: {open: mistralOpen, rules: mistralListRules, decode: decodeJSON},
	chat.MistralCalls:     {open: mistralOpen, inner: []string{mistralID, mistralArguments}, rules: mistralRules, decode: decodeNamed},
	chat.HarmonyCalls:     {rules: func(*Tools) {}}, // a call is a message: see harmony.go
	chat.TaggedCalls: {
		open: callOpen, close: callClose, rules: taggedRules, decode: decodeTagged,
		notation: grammar.Notation{KeyOpen: "<parameter=", KeyClose: ">\n", ValueClose: "\n</parameter>"},
	},
	chat.GemmaCalls: {
		open: "<|tool_call>", close: "<tool_call|>", inner: []string{gemmaQuote}, rules: gemmaRules, decode: decodeGemma,
		notation: grammar.Notation{Quote: gemmaQuote},
	},
	chat.GLMCalls: {
		open: callOpen, close: callClose, inner: []string{"<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"}, rules: glmRules, decode: decodeGLM,
		notation: grammar.Notation{KeyOpen: "<arg_key>", KeyClose: "</arg_key>", ValueOpen: "<arg_value>", ValueClose: "</arg_value>", Loose: true},
	},
	chat.DeepSeekCalls: {
		open: "<" + dsml + "tool_calls>", close: "</" + dsml + "tool_calls>", inner: []string{dsml}, rules: deepSeekRules, decode: decodeDeepSeek,
		notation: grammar.Notation{
			KeyOpen: "<" + dsml + `parameter name="`, KeyClose: `" string="`, ValueClose: "</" + dsml + "parameter>", IsString: `true">`, IsOther: `false">`,
		},
	},
}

var gap grammar.Gap

// jsonCall is an object from its name on. The arguments are under a key, and more may follow them.
func (t *Tools) jsonCall(key string, more ...grammar.Rule) grammar.Rule {
	return t.named(jsontree.Quote, func(arguments grammar.Rule) grammar.Rule {
		return seq{literal(","), gap, literal(`"` + key + `":`), gap, arguments, seq(more), gap, literal("}")}
	})
}

func qwenRules(t *Tools) {
	t.start, t.call = literal("{"), seq{literal("{"), gap, literal(`"name":`), gap, t.jsonCall("arguments")}
}

func llamaRules(t *Tools) {
	// Llama often starts as the tool's definition does.
	lead := seq{literal("{"), gap, grammar.Optional(seq{literal(`"type":`), gap, literal(`"function",`), gap}), literal(`"name":`), gap}
	t.start, t.call, t.single = literal("{"), seq{lead, t.jsonCall("parameters")}, true
	t.head = seq{lead, t.named(jsontree.Quote, nil)}
}

func mistralListRules(t *Tools) {
	id := grammar.Optional(seq{literal(","), gap, literal(`"id":`), gap, literal(`"`), grammar.Identifier(chat.MistralIDLength), literal(`"`)})
	one := seq{literal("{"), gap, literal(`"name":`), gap, t.jsonCall("arguments", id)}
	t.start, t.call = literal("["), seq{literal("["), gap, t.block(one, seq{literal(","), gap}), gap, literal("]")}
}

// decodeJSON reads an object with a name and arguments, or a list of them.
func decodeJSON(_ *Tools, text string) (calls []Call, ok bool) {
	var list []struct {
		Name                  string
		Arguments, Parameters json.RawMessage
	}
	if !strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	err := json.Unmarshal([]byte(text), &list)
	for _, fields := range list {
		calls = append(calls, Call{fields.Name, append(fields.Arguments, fields.Parameters...)})
	}
	return calls, err == nil
}

func mistralRules(t *Tools) {
	id := grammar.Optional(seq{t.marker(mistralID), grammar.Identifier(chat.MistralIDLength)})
	t.start = t.named(followedBy(""), nil)
	t.call = t.named(followedBy(""), func(arguments grammar.Rule) grammar.Rule {
		return seq{id, t.marker(mistralArguments), gap, arguments}
	})
}

// decodeNamed reads a name, and the JSON object that comes somewhere after it.
func decodeNamed(t *Tools, text string) ([]Call, bool) {
	name, rest := cutName(text)
	return t.read(name, rest[strings.IndexByte(rest, '{'):])
}

func taggedRules(t *Tools) {
	t.start = literal(functionOpen)
	t.call = seq{t.start, t.named(followedBy(">\n"), func(arguments grammar.Rule) grammar.Rule { return seq{arguments, literal(functionClose)} })}
}

func decodeTagged(t *Tools, text string) ([]Call, bool) {
	name, arguments, _ := strings.Cut(strings.TrimSuffix(text[len(functionOpen):], functionClose), ">\n")
	return t.read(name, arguments)
}

func gemmaRules(t *Tools) {
	t.start = literal(gemmaLead)
	t.call = seq{t.start, t.named(followedBy(""), func(arguments grammar.Rule) grammar.Rule { return arguments })}
}

func decodeGemma(t *Tools, text string) ([]Call, bool) { return t.read(cutName(text[len(gemmaLead):])) }

func glmRules(t *Tools) {
	t.start = t.named(followedBy(""), nil)
	t.call = t.named(followedBy(""), func(arguments grammar.Rule) grammar.Rule { return seq{grammar.Optional(literal("\n")), arguments} })
}

func decodeGLM(t *Tools, text string) ([]Call, bool) {
	name, arguments := cutName(text)
	return t.read(name, strings.TrimPrefix(arguments, "\n"))
}

func deepSeekRules(t *Tools) {
	t.start = t.marker(invokeOpen)
	one := seq{t.start, t.named(followedBy("\">\n"), func(arguments grammar.Rule) grammar.Rule {
		// A call with no arguments has an empty line.
		return seq{arguments, grammar.Optional(literal("\n")), t.marker(invokeClose)}
	})}
	t.call = t.block(one, literal("\n"))
}

func decodeDeepSeek(t *Tools, text string) (calls []Call, ok bool) {
	opening, closing := t.markers.Spell(invokeOpen), t.markers.Spell(invokeClose)
	for text != "" {
		name, rest, _ := strings.Cut(strings.TrimPrefix(text, opening), "\">\n")
		// Where the marker is no token, a string may hold the closing tag too.
		end, found := t.arguments[name].End(rest, closing)
		if !found {
			return nil, false
		}
		arguments := rest[:end]
		if arguments == "\n" || strings.HasSuffix(arguments, "\n\n") {
			arguments = arguments[:end-1]
		}
		call, ok := t.read(name, arguments)
		if !ok {
			return nil, false
		}
		calls, text = append(calls, call...), strings.TrimPrefix(rest[end+len(closing):], "\n")
	}
	return calls, true
}
