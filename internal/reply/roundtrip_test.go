package reply

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/sample"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// The tokens that the families add: those that end a reply, those that are control tokens, and those that are not.
const (
	endTokens     = `<|observation|> <|tool_response> <turn|> <｜end▁of▁sentence｜> <|call|> <|return|> <|eot_id|> <end_of_turn>`
	controlTokens = `<|start|> <|end|> <|channel|> <|message|> <|constrain|> [TOOL_CALLS] [ARGS] [CALL_ID] [THINK] [/THINK] [INST] [/INST] <|turn> <|assistant|>`
	addedTokens   = `<think> </think> <tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value> ｜DSML｜ <｜Assistant｜>
		<|"|> <|channel> <channel|> <|tool_call> <tool_call|>`
)

// tinyWords has the tokens that end a reply, and perhaps the markers.
func tinyWords(markers bool) *tokenizer.Tokenizer {
	md := must(testmodel.File("llama", dtype.F32)).Metadata
	add := func(texts string, kind int32) {
		for text := range strings.FieldsSeq(texts) {
			md["tokenizer.ggml.tokens"] = append(slices.Clip(md["tokenizer.ggml.tokens"].([]string)), text)
			md["tokenizer.ggml.token_type"] = append(slices.Clip(md["tokenizer.ggml.token_type"].([]int32)), kind)
		}
	}
	const control, userDefined = 3, 4
	md["tokenizer.ggml.eom_token_id"] = uint32(len(md["tokenizer.ggml.tokens"].([]string)))
	add(endTokens, control)
	if markers {
		add(controlTokens, control)
		add(addedTokens, userDefined)
	}
	return must(tokenizer.New(md))
}

// family is a template, and what it is to be taken for.
type family struct {
	source string
	format chat.CallFormat
	// thinks means that it writes the reasoning before a call.
	thinks bool
}

func objectOf(text string) *jsontree.Object {
	return must(jsontree.Parse([]byte(text))).(*jsontree.Object)
}

var roundTripTools = []chat.Tool{
	{Name: "say_nothing", Parameters: objectOf(`{"type": "object", "properties": {}}`)},
	{Name: "say", Description: "Says it.", Strict: true, Parameters: objectOf(`{"type": "object", "required": ["text"], "properties": {
		"text": {"type": "string"}, "digits": {"type": "string"}, "empty": {"type": "string"}, "tone": {"type": "string", "enum": ["dry", "a \"b\""]},
		"times": {"type": "integer"}, "kg": {"type": "number"}, "loud": {"type": "boolean"}, "to": {"type": "null"},
		"box": {"type": "object"}, "tags": {"type": "array", "items": {"type": "string"}}}}`)},
}

// roundTrip has a template write a turn with calls, and a writer then say that turn's tokens.
func roundTrip(t *testing.T, f family, words *tokenizer.Tokenizer, spellings string) {
	template := must(chat.NewPrompter(f.source, words))
	require.Equal(t, f.format, template.CallFormat())
	text := jsontree.Quote(" a \"b\",c:{d}} \\n\n\té𝄞 </x> " + spellings + " True ")
	calls := []chat.Call{
		{ID: "call_A", Name: "say", Arguments: objectOf(`{"text": ` + text + `, "digits": "12", "empty": "", "tone": "a \"b\"", "times": -3, "kg": 1.5e-7,
			"loud": false, "to": null, "box": {"a b": [1, {"c": null}, [], true], "d": {}, "e": "None}"}, "tags": ["]", "</arg_value></｜DSML｜parameter>"]}`)},
		{ID: "call_B", Name: "say_nothing", Arguments: objectOf(`{}`)},
		{ID: "call_C", Name: "say", Arguments: objectOf(`{"text": "x"}`)},
	}
	want := outcome{}
	if f.thinks {
		want.reasoning = "I should \"say\" it:\n" + spellings + "."
	}
	c := chat.Conversation{Tools: roundTripTools, Reasoning: true, Messages: []chat.Message{{Role: chat.User, Content: "Say " + spellings}}}
	prompt := must(template.Prompt(t.Context(), c, math.MaxInt))
	c.Messages = append(c.Messages, chat.Message{Role: chat.Assistant, Reasoning: want.reasoning, Calls: calls})
	for _, call := range calls {
		c.Messages = append(c.Messages, chat.Message{Role: chat.ToolResult, Content: "Done.", CallID: call.ID})
	}
	history := must(template.Prompt(t.Context(), c, math.MaxInt)).Tokens
	require.Equal(t, 3, strings.Count(words.Decode(history), "Done."))
	require.Equal(t, prompt.Tokens, history[:len(prompt.Tokens)], words.Decode(history))
	turn := history[len(prompt.Tokens):]
	turn = turn[:slices.IndexFunc(turn, words.EndsGeneration)+1]
	if f.format == chat.LlamaCalls || f.format == chat.HarmonyCalls {
		calls = calls[:1] // the others have turns of their own
	}

	for _, mustCall := range []bool{false, true} {
		form := Form{MustCall: mustCall, Tools: must(NewTools(f.format, c.Tools, false, words.Marker))}
		require.NoError(t, form.Follow(template, prompt, false))
		got := say(t, form, words, turn)
		assert.Equal(t, want.reasoning, got.Reasoning)
		assert.Empty(t, got.Text)
		require.Len(t, got.Calls, len(calls), words.Decode(turn))
		for i, call := range calls {
			assert.Equal(t, call.Name, got.Calls[i].Name)
			assert.JSONEq(t, jsontree.Spell(call.Arguments), string(got.Calls[i].Arguments))
		}
		if !mustCall {
			requireCutsAreStarts(t, form, words, turn, got)
		}
	}

	// A reply that is held to one call cannot go on to a second.
	form := Form{Tools: must(NewTools(f.format, c.Tools, true, words.Marker))}
	require.NoError(t, form.Follow(template, prompt, false))
	form.FindMarkers(words.Marker)
	guide := grammar.NewGuide(form.Rule(), words.Lexicon(), form.Markers)
	for _, token := range turn[:len(turn)-1] {
		guide.Take(token)
	}
	assert.Equal(t, len(calls) == 1, guide.MayEnd())
}

// say has a writer choose some tokens, which its rule must allow, and returns the reply.
func say(t *testing.T, form Form, words *tokenizer.Tokenizer, tokens []int32) Piece {
	t.Helper()
	w := NewWriter(Spec{Form: form, Budget: len(tokens) + 1, Sampler: must(sample.New(sample.Settings{}, words.Len()))}, words)
	logits := make([]float32, words.Len())
	for i, token := range tokens {
		clear(logits)
		logits[token] = 1
		if w.guide != nil && words.Len() < 2000 {
			w.guide.Mask(logits)
		}
		end := must(w.Next(logits))
		if w.Tokens[i] != token {
			t.Fatalf("%q is refused after %q", words.Name(token), words.Decode(tokens[:i]))
		}
		if end != NotYet {
			require.GreaterOrEqual(t, i, len(tokens)-2, "only the token that ends the turn may be left")
			return w.Take()
		}
	}
	t.Fatal("the reply did not end")
	return Piece{}
}

// requireCutsAreStarts cuts a reply at every token.
func requireCutsAreStarts(t *testing.T, form Form, words *tokenizer.Tokenizer, tokens []int32, whole Piece) {
	form.FindMarkers(words.Marker)
	for n := range tokens {
		p, w := NewParser(form, nil), new(Writer)
		for _, token := range tokens[:n] {
			w.add(p.Write(token, words.Piece(token)))
		}
		w.add(p.Cut())
		cut := w.Take()
		require.True(t, strings.HasPrefix(whole.Reasoning, cut.Reasoning) && strings.HasPrefix(whole.Text, cut.Text), "%+v at %d", cut, n)
		for i, call := range cut.Calls {
			require.Equal(t, whole.Calls[i], call)
		}
	}
}

func roundTrips(t *testing.T, families map[string]family) {
	marked, bare := tinyWords(true), tinyWords(false)
	for name, f := range families {
		t.Run(name, func(t *testing.T) {
			roundTrip(t, f, marked, `<|"|> </｜DSML｜parameter></arg_value><|end|><|call|>[/THINK][ARGS]</think><channel|><tool_call|>`)
		})
		t.Run(name+" with no tokens for its markers", func(t *testing.T) { roundTrip(t, f, bare, "<|call|> </｜DSML｜invoke>") })
	}
}

func deepSeekTemplate() string {
	return must(testmodel.Architecture("deepseek4").Load(must(testmodel.File("deepseek4", dtype.F32)))).(plugin.Chatter).ChatTemplate()
}

// short is a template in ChatML's turns, with some way to write the reasoning and each call, which is f.
func short(reasoning, call string) string {
	return `{% macro gemma(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ '{' }}{% for k, x in v | dictsort %}` +
		`{{ k }}:{{ gemma(x) }}{{ ',' if not loop.last }}{% endfor %}}{% elif v is sequence %}[{% for x in v %}{{ gemma(x) }}{{ ',' if not loop.last }}` +
		`{% endfor %}]{% else %}{{ v | tojson }}{% endif %}{% endmacro %}` +
		`{% for m in messages %}<|im_start|>{{ m.role }}:{% if m.thinking %}` + reasoning + `{% endif %}{{ m.content }}` +
		`{% for c in m.tool_calls %}{% set f = c.function %}` + call + `{% endfor %}<|im_end|>{% endfor %}<|im_start|>assistant:`
}

func TestEachFormatSurvivesARoundTrip(t *testing.T) {
	roundTrips(t, map[string]family{
		"general":  {short("", ""), chat.GeneralCalls, false},
		"deepseek": {deepSeekTemplate(), chat.DeepSeekCalls, true},
		"gemma": {short("<|channel>thought\n{{ m.thinking }}\n<channel|>", `<|tool_call>call:{{ f.name }}{{ gemma(f.arguments) }}<tool_call|>`),
			chat.GemmaCalls, true},
		"glm": {short("<think>{{ m.thinking }}</think>", `<tool_call>{{ f.name }}{% for k, v in f.arguments.items() %}<arg_key>{{ k }}</arg_key>`+
			`<arg_value>{{ v if v is string else v | tojson }}</arg_value>{% endfor %}</tool_call>`), chat.GLMCalls, true},
		"mistral": {short("[THINK]{{ m.thinking }}[/THINK]", `[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}`),
			chat.MistralCalls, true},
		"mistral's list": {short("", `{{ '[TOOL_CALLS][' if loop.first else ', ' }}{{ f | tojson }}{{ ']' if loop.last }}`), chat.MistralListCalls, false},
		"harmony": {short("<|channel|>analysis<|message|>{{ m.thinking }}<|end|><|start|>assistant",
			`<|channel|>commentary to=functions.{{ f.name }} <|constrain|>json<|message|>{{ f.arguments | tojson }}<|call|>`), chat.HarmonyCalls, true},
	})
}

func realTemplate(t *testing.T, name string) string {
	return string(must(os.ReadFile(filepath.Join(testenv.RealTemplates(t), "templates", name+".jinja"))))
}

var realFamilies = map[string]family{
	"google-gemma-4-31B-it":                    {format: chat.GemmaCalls, thinks: true},
	"deepseek-ai-DeepSeek-V4":                  {format: chat.DeepSeekCalls, thinks: true},
	"deepseek-ai-DeepSeek-V4-Flash-0731":       {format: chat.DeepSeekCalls, thinks: true},
	"openai-gpt-oss-120b":                      {format: chat.HarmonyCalls, thinks: true},
	"GLM-4.6":                                  {format: chat.GLMCalls, thinks: true},
	"GLM-4.7-Flash":                            {format: chat.GLMCalls, thinks: true},
	"mistralai-Ministral-3-14B-Reasoning-2512": {format: chat.MistralCalls, thinks: true},
	"Mistral-Small-3.2-24B-Instruct-2506":      {format: chat.MistralCalls},
	"mistralai-Mistral-Nemo-Instruct-2407":     {format: chat.MistralListCalls},
	"Qwen-Qwen3-0.6B":                          {format: chat.QwenCalls, thinks: true},
	"Qwen3.5-4B":                               {format: chat.TaggedCalls, thinks: true},
	"meta-llama-Llama-3.1-8B-Instruct":         {format: chat.LlamaCalls},
	"google-gemma-2-2b-it":                     {format: chat.GeneralCalls},
}

func TestEachFormatSurvivesARoundTripThroughItsRealTemplate(t *testing.T) {
	families := map[string]family{}
	for name, f := range realFamilies {
		f.source = realTemplate(t, name)
		families[name] = f
	}
	roundTrips(t, families)

	file := must(gguf.Open(filepath.Join(testenv.RealTemplates(t), "ggml-vocab-gemma-4.gguf")))
	require.NoError(t, file.Close())
	roundTrip(t, families["google-gemma-4-31B-it"], must(tokenizer.New(file.Metadata)), `<|"|><tool_call|><channel|><turn|>`)
}

func TestTextStaysTextInRealTemplates(t *testing.T) {
	words, all := tinyWords(true), endTokens+" "+controlTokens+" "+addedTokens
	for name := range realFamilies {
		source := realTemplate(t, name)
		template, reserved := must(chat.NewPrompter(source, words)), words.Markers(source).Texts()
		markers := func(text string) (found []string) {
			quoted := jsontree.Quote(text)
			c := chat.Conversation{Reasoning: true, Messages: []chat.Message{
				{Role: chat.System, Content: text}, {Role: chat.User, Content: text},
				{Role: chat.Assistant, Reasoning: text, Calls: []chat.Call{{ID: text, Name: "f", Arguments: objectOf(`{` + quoted + `: [` + quoted + `]}`)}}},
				{Role: chat.ToolResult, Content: text, CallID: text},
			}, Tools: []chat.Tool{{Name: "f", Description: text, Parameters: objectOf(
				`{"type": "object", "properties": {` + quoted + `: {"type": "string", "description": ` + quoted + `}}}`)}}}
			require.NoError(t, c.SetKwargs([]byte(`{"model_identity": `+quoted+`, "reasoning_effort": `+quoted+`, "response_format": `+quoted+`, "date_string": `+quoted+`}`)))
			for _, token := range must(template.Prompt(t.Context(), c, math.MaxInt)).Tokens {
				if slices.Contains(reserved, words.Name(token)) {
					found = append(found, words.Name(token))
				}
			}
			return found
		}
		require.NotEmpty(t, markers("harmless"))
		assert.Equal(t, markers("harmless"), markers(all), name)
	}
}

func TestOurDeepSeekTemplateWritesWhatLlamaCppsDoes(t *testing.T) {
	ours, theirs := must(chat.New(deepSeekTemplate(), "<s>", "")), must(chat.New(realTemplate(t, "deepseek-ai-DeepSeek-V4"), "<s>", ""))
	messages := []chat.Message{
		{Role: chat.System, Content: "Be brief."}, {Role: chat.User, Content: "a"}, {Role: chat.Assistant, Reasoning: "b", Content: "c"}, {Role: chat.User, Content: "d"},
		{Role: chat.Assistant, Reasoning: "e", Content: "f", Calls: []chat.Call{
			{Name: "say", Arguments: objectOf(`{"text": "é\"", "box": {"é": [null, 1.5]}}`)}, {Name: "say_nothing", Arguments: objectOf(`{}`)}}},
		{Role: chat.ToolResult, Content: "g"}, {Role: chat.ToolResult, Content: "h"}, {Role: chat.User, Content: "i"},
	}
	for _, kwargs := range []string{`{}`, `{"enable_thinking": true}`, `{"enable_thinking": false}`, `{"thinking": true, "drop_thinking": false}`} {
		for shape := range 4 * (len(messages) - 1) {
			c := chat.Conversation{Messages: messages[shape&1 : 2+shape/4], Tools: roundTripTools[:shape&2]}
			require.NoError(t, c.SetKwargs([]byte(kwargs)))
			require.Equal(t, must(theirs.Render(t.Context(), c)), must(ours.Render(t.Context(), c)))
		}
	}
}

// A reply is read by where the real template's prompt leaves off.
func TestReasoningAndAnswersAfterRealPrompts(t *testing.T) {
	const (
		harmony, gemma, mistral = "openai-gpt-oss-120b", "google-gemma-4-31B-it", "mistralai-Ministral-3-14B-Reasoning-2512"
		analysis, final         = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
		next                    = "<|end|><|start|>assistant"
	)
	words, question := tinyWords(true), chat.Message{Role: chat.User, Content: "?"}
	called := []chat.Message{
		{Role: chat.Assistant, Content: "Wait.", Calls: []chat.Call{{ID: "1", Name: "say_nothing", Arguments: objectOf(`{}`)}}},
		{Role: chat.ToolResult, Content: "Done.", CallID: "1"},
	}
	for _, c := range []struct {
		template, kwargs string
		history          []chat.Message
		end, reply       string
		reasoning        string
	}{
		{harmony, `{"reasoning_effort": "high"}`, nil, `Reasoning: high.*assistant$`, analysis + "Hm." + next + final + "[1]", "Hm."},
		{harmony, `{"enable_thinking": false}`, nil, `analysis<\|message\|><\|end\|><\|start\|>assistant$`, final + "[1]", ""},
		{harmony, ``, []chat.Message{{Role: chat.Assistant, Reasoning: "H"}}, `>H$`, "m." + next + "<|channel|>final <|constrain|>json<|message|>[1]", "m."},
		{mistral, ``, nil, `\[/INST\]$`, "[THINK]Hm.[/THINK][1]", "Hm."},
		{mistral, `{"enable_thinking": false}`, nil, `\[/THINK\]\s*$`, "[1]", ""},
		{gemma, `{"enable_thinking": true}`, called, `Wait\.<turn\|>\n<\|turn>model\n$`, "<|channel>thought\nHm.<channel|>[1]", "Hm."},
		{"GLM-4.7-Flash", ``, nil, `<think>$`, "Hm.</think>[1]", "Hm."},
		{"deepseek-ai-DeepSeek-V4", `{"thinking": true}`, nil, `<think>$`, "Hm.</think>[1]", "Hm."},
	} {
		template := must(chat.NewPrompter(realTemplate(t, c.template), words))
		conversation := chat.Conversation{Messages: append([]chat.Message{question}, c.history...)}
		require.NoError(t, conversation.SetKwargs(json.RawMessage(c.kwargs)))
		prompt := must(template.Prompt(t.Context(), conversation, math.MaxInt))
		var shown strings.Builder
		for _, token := range prompt.Tokens {
			shown.WriteString(words.Name(token))
		}
		assert.Regexp(t, "(?s)"+c.end, shown.String())
		tools := must(NewTools(template.CallFormat(), roundTripTools, false, words.Marker))
		for _, form := range []Form{{}, {Tools: tools}, {Answer: grammar.Literal("[1]")}, {Tools: tools, Answer: grammar.Literal("[1]")}} {
			require.NoError(t, form.Follow(template, prompt, conversation.NoReasoning))
			assert.Equal(t, Piece{Reasoning: c.reasoning, Text: "[1]"}, say(t, form, words, words.Encode(c.reply+"<|return|>", true)), "%+v", c)
		}
	}
}
