package jacquard_test

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// actor is an architecture whose last tokens are its lines: after any other token
// it wants to say them in order, and then to end its turn.
type actor struct{ lines int }

func (actor) Name() string { return "actor" }

func (a actor) Load(file *plugin.File) (plugin.Network, error) {
	size := len(file.Metadata["tokenizer.ggml.tokens"].([]string))
	end, _ := file.Metadata.Int("tokenizer.ggml.eos_token_id")
	table := make([]byte, 4*size*size)
	for token := range size {
		next := max(token+1, size-a.lines)
		if next == size {
			next = end
		}
		table[4*(token*size+next)+3] = 0x42 // 32.0
	}
	return actorNetwork{&graph.Weight{Name: "next", Shape: []int{size, size}, Source: graph.Memory{Data: table, RowBytes: 4 * size}}}, nil
}

type actorNetwork struct{ table *graph.Weight }

func (n actorNetwork) Facts() capabilities.Model {
	return capabilities.Model{Architecture: "actor", Vocabulary: n.table.Rows(), Context: 2048}
}

func (n actorNetwork) Build(g *graph.Graph) *graph.Value { return g.KeepOutputs(g.Embed(n.table)) }

// GGUF's types of token.
const control, userDefined int32 = 3, 4

func addToken(md plugin.Metadata, text string, kind int32) {
	md["tokenizer.ggml.tokens"] = append(md["tokenizer.ggml.tokens"].([]string), text)
	md["tokenizer.ggml.token_type"] = append(md["tokenizer.ggml.token_type"].([]int32), kind)
}

// knowing gives a model a template, and more tokens of some types.
func knowing(template string, tokens map[string]int32) func(plugin.Metadata) {
	return func(md plugin.Metadata) {
		md["tokenizer.chat_template"] = template
		for _, text := range slices.Sorted(maps.Keys(tokens)) {
			addToken(md, text, tokens[text])
		}
	}
}

// acting opens a model that says some lines, a token each. Those in angle brackets are control tokens.
func acting(t *testing.T, template string, lines ...string) *jacquard.Model {
	return actingWith(t, knowing(template, nil), lines)
}

func actingWith(t *testing.T, edit func(plugin.Metadata), lines []string, options ...jacquard.Option) *jacquard.Model {
	path := edited(t, func(f *plugin.File) {
		f.Metadata["general.architecture"] = "actor"
		edit(f.Metadata)
		for _, line := range lines {
			kind := userDefined
			if strings.HasPrefix(line, "<") && strings.HasSuffix(line, ">") {
				kind = control
			}
			addToken(f.Metadata, line, kind)
		}
	})
	model, _ := modeltest.Open(t, path, append(options, jacquard.WithPlugins(actor{len(lines)}))...)
	return model
}

func tryAsking(t *testing.T, model *jacquard.Model, question string, g jacquard.Generation) (jacquard.Chunk, error) {
	return jacquard.Collect(model.Chat(t.Context(), []jacquard.Message{{Role: "user", Content: question}}, g))
}

func ask(t *testing.T, model *jacquard.Model, question string, g jacquard.Generation) jacquard.Chunk {
	t.Helper()
	whole, err := tryAsking(t, model, question, g)
	require.NoError(t, err)
	return whole
}

// satisfies has an outside validator judge a text.
func satisfies(t *testing.T, schema json.RawMessage, text string) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(schema)))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("schema.json", document))
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, text)
	require.NoError(t, compiler.MustCompile("schema.json").Validate(value), text)
}

var (
	forecast = jacquard.Tool{Name: "weather", Description: "The weather in a city", Parameters: json.RawMessage(
		`{"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer", "minimum": 1, "maximum": 7}}, "required": ["city"]}`)}
	clock  = jacquard.Tool{Name: "time"}
	person = json.RawMessage(`{"type": "object", "additionalProperties": false, "required": ["name", "born", "age", "hobbies"], "properties": {
		"name": {"type": "string", "maxLength": 20}, "born": {"type": "string", "format": "date"}, "age": {"type": "integer", "minimum": 0, "maximum": 120},
		"hobbies": {"type": "array", "items": {"type": "string", "maxLength": 20}, "minItems": 2, "maxItems": 3}}}`)
	toolTemplates = map[string]string{"qwen": testmodel.QwenTemplate, "tagged": testmodel.TaggedTemplate, "llama": testmodel.LlamaTemplate}
)

func TestReasoningIsKeptApartInAChatAlone(t *testing.T) {
	model := acting(t, testmodel.QwenTemplate, "<think>", "\nHm, ", "STOP.\n", "</think>", "\n\nYes", " STOP no")
	whole := ask(t, model, "?", jacquard.Generation{Stop: []string{" STOP"}})
	assert.Equal(t, []string{"Hm, STOP.", "Yes"}, []string{whole.Reasoning, whole.Text})
	assert.Equal(t, []int{4, 6}, []int{whole.Usage.ReasoningTokens, whole.Usage.ReplyTokens})

	raw, err := jacquard.Collect(acting(t, "", "<think>Hm</think> Yes").Complete(t.Context(), "?", jacquard.Generation{}))
	require.NoError(t, err)
	assert.Equal(t, []string{"", "<think>Hm</think> Yes"}, []string{raw.Reasoning, raw.Text})

	gemma := acting(t, "{# <channel|> #}{{ messages[0].content }}", "<|channel>", "thought\nHm", "<channel|>", "Yes")
	whole = ask(t, gemma, "?", jacquard.Generation{})
	assert.Equal(t, []string{"Hm", "Yes"}, []string{whole.Reasoning, whole.Text})
}

func TestATemplateThatOpensTheReasoning(t *testing.T) {
	for _, template := range []string{testmodel.TaggedTemplate, "{{ messages[0].content }}<think>\n"} {
		model := acting(t, template, "Hm", "</think>Yes")
		whole := ask(t, model, "?", jacquard.Generation{})
		assert.Equal(t, []string{"Hm", "Yes"}, []string{whole.Reasoning, whole.Text})
		brisk := ask(t, model, "?", jacquard.Generation{NoReasoning: true, MaxTokens: 1})
		assert.Equal(t, []string{"", "Hm"}, []string{brisk.Reasoning, brisk.Text})
		assert.Greater(t, brisk.Usage.PromptTokens, whole.Usage.PromptTokens, "the prompt closes the reasoning")
	}
}

func TestASchemaBindsOnlyTheAnswer(t *testing.T) {
	model := acting(t, testmodel.QwenTemplate, "<think>", "Not JSON", " at all", "</think>", "\n\n[1,", "2]", "and more")
	g := jacquard.Generation{Schema: json.RawMessage(`{"type": "array"}`), Stop: []string{","}}
	whole := ask(t, model, "?", g)
	assert.Equal(t, []any{"Not JSON at all", "[1,2]", jacquard.FinishStop}, []any{whole.Reasoning, whole.Text, whole.Finish})

	for limit, want := range map[int][2]string{2: {"Not JSON", ""}, 5: {"Not JSON at all", "[1,"}} {
		g.MaxTokens = limit
		cut, err := tryAsking(t, model, "?", g)
		assert.ErrorIs(t, err, jacquard.ErrIncomplete)
		assert.Equal(t, []any{want[0], want[1], jacquard.FinishLength}, []any{cut.Reasoning, cut.Text, cut.Finish})
	}
}

func TestCallsInEachFormat(t *testing.T) {
	for name, lines := range map[string][]string{
		"qwen":   {"Wait.\n", "<tool_call>", "\n{\"name\": \"weather\", \"arguments\": {\"days\": 2, ", `"city": "a}b"}}` + "\n", "</tool_call>"},
		"tagged": {"Hm</think>Wait.\n", "<tool_call>", "\n<function=weather>\n<parameter=days>\n2\n</parameter>\n<parameter=city>\na}b\n</parameter>\n</function>\n", "</tool_call>"},
		"llama":  {"<|python_tag|>", `{"name": "weather", "parameters": {"days": 2, `, `"city": "a}b"}}`},
	} {
		model, g := acting(t, toolTemplates[name], lines...), jacquard.Generation{Tools: []jacquard.Tool{clock, forecast}}
		whole := ask(t, model, "?", g)
		require.Len(t, whole.ToolCalls, 1, name)
		assert.Equal(t, "weather", whole.ToolCalls[0].Name)
		assert.JSONEq(t, `{"city": "a}b", "days": 2}`, string(whole.ToolCalls[0].Arguments))
		assert.Equal(t, map[bool]string{true: "Wait."}[name != "llama"], whole.Text)
		assert.Equal(t, jacquard.FinishToolCalls, whole.Finish)
		assert.NotEqual(t, whole.ToolCalls[0].ID, ask(t, model, "?", g).ToolCalls[0].ID)
	}
}

func TestACallOpenedInTheReasoningIsACall(t *testing.T) {
	const qwen = "\n{\"name\": \"time\", \"arguments\": {}}\n"
	for name, c := range map[string]struct {
		template string
		lines    []string
	}{
		"never closed": {testmodel.QwenTemplate, []string{"<think>", "Hm.\n", "<tool_call>", qwen, "</tool_call>"}},
		"closed later": {testmodel.QwenTemplate, []string{"<think>", "Hm.\n", "<tool_call>", qwen, "</tool_call>", "</think>"}},
		"tagged":       {testmodel.TaggedTemplate, []string{"Hm", ".\n", "<tool_call>", "\n<function=time>\n</function>\n", "</tool_call>"}},
	} {
		for _, required := range []bool{false, true} {
			whole := ask(t, acting(t, c.template, c.lines...), "?", jacquard.Generation{Tools: []jacquard.Tool{clock}, RequireTool: required})
			require.Len(t, whole.ToolCalls, 1, name)
			assert.Equal(t, []any{"Hm.", "", 2, jacquard.FinishToolCalls}, []any{whole.Reasoning, whole.Text, whole.Usage.ReasoningTokens, whole.Finish}, name)
		}
	}
}

func TestAMarkerSpelledInOrdinaryTokensIsText(t *testing.T) {
	g := jacquard.Generation{Tools: []jacquard.Tool{clock}}
	call := []string{"<tool", `_call>{"name": "time", "arguments": {}}</tool`, "_call>"}
	for _, kind := range []int32{control, userDefined} {
		unsaid := map[string]int32{"<tool_call>": kind, "</tool_call>": kind, "<think>": kind, "</think>": kind}
		for _, lines := range [][]string{call, {"<th", "ink>Hm</th", "ink>Yes"}} {
			whole := ask(t, actingWith(t, knowing(testmodel.QwenTemplate, unsaid), lines), "?", g)
			assert.Equal(t, []any{strings.Join(lines, ""), "", 0, jacquard.FinishStop}, []any{whole.Text, whole.Reasoning, len(whole.ToolCalls), whole.Finish})
		}
	}
	assert.Len(t, ask(t, acting(t, testmodel.QwenTemplate, call...), "?", g).ToolCalls, 1, "this vocabulary has no other way to write it")
}

func TestATaggedCallMayHavePythonsLiterals(t *testing.T) {
	tool := jacquard.Tool{Name: "set", Strict: true, Parameters: json.RawMessage(
		`{"properties": {"on": {"type": "boolean"}, "off": {"type": "boolean"}, "until": {"type": ["string", "null"]}, "word": {"type": "string"}}}`)}
	model := acting(t, testmodel.TaggedTemplate, "</think>", "<tool_call>", "\n<function=set>\n<parameter=on>\n", "True",
		"\n</parameter>\n<parameter=off>\n", "False", "\n</parameter>\n<parameter=until>\n", "None",
		"\n</parameter>\n<parameter=word>\nTrue\n</parameter>\n</function>\n", "</tool_call>")
	whole := ask(t, model, "?", jacquard.Generation{Tools: []jacquard.Tool{tool}, MaxTokens: 20})
	require.Len(t, whole.ToolCalls, 1)
	assert.JSONEq(t, `{"on": true, "off": false, "until": null, "word": "True"}`, string(whole.ToolCalls[0].Arguments))
}

func TestAValueThatOnlyACheckFindsWrongIsAnError(t *testing.T) {
	g := jacquard.Generation{Schema: json.RawMessage(`{"type": "array", "items": {"type": "number"}, "uniqueItems": true}`)}
	assert.Equal(t, "[1, 2.0]", ask(t, acting(t, testmodel.QwenTemplate, "[1,", " 2.0]"), "?", g).Text)

	model := acting(t, testmodel.QwenTemplate, "[1,", " 1.0]")
	whole, err := tryAsking(t, model, "?", g)
	require.ErrorIs(t, err, jacquard.ErrInvalid)
	assert.ErrorContains(t, err, "items at 0 and 1 are equal")
	assert.Equal(t, []any{"[1, 1.0]", jacquard.Finish("")}, []any{whole.Text, whole.Finish})

	begun := []jacquard.Message{{Role: "user", Content: "?"}, {Role: "assistant", Content: "[2,"}}
	_, err = jacquard.Collect(acting(t, testmodel.QwenTemplate, " 1,", " 2.0]").Chat(t.Context(), begun, g))
	assert.ErrorContains(t, err, "items at 0 and 2 are equal", "the start of a continued value counts")
}

func TestTopLogProbsNameControlTokens(t *testing.T) {
	whole := ask(t, acting(t, testmodel.QwenTemplate, "Hi", "<image>"), "?", jacquard.Generation{LogProbs: true, TopLogProbs: 1})
	var pieces, names []string
	for _, entry := range whole.LogProbs {
		pieces, names = append(pieces, entry.Piece), append(names, entry.Top[0].Piece)
	}
	assert.Equal(t, []string{"Hi", "<image>", "<|im_end|>"}, names)
	assert.Equal(t, []string{"Hi", "", ""}, pieces, "the pieces of a reply add up to its text")
}

func TestARealModelKeepsToASchemaAndCallsTools(t *testing.T) {
	path := testenv.RealGGUF(t)
	for name, template := range toolTemplates {
		model, _ := modeltest.Open(t, path, jacquard.WithContext(512), jacquard.WithMetadata("tokenizer.chat_template", template))
		g := jacquard.Generation{Tools: []jacquard.Tool{forecast}, RequireTool: true, SingleTool: true, NoReasoning: true, MaxTokens: 100}
		whole, err := tryAsking(t, model, "What is the weather in Paris?", g)
		assert.Empty(t, whole.Text)
		if name == "tagged" { // this model never closes a parameter's tag
			assert.ErrorIs(t, err, jacquard.ErrIncomplete)
			assert.Empty(t, whole.ToolCalls)
			continue
		}
		require.NoError(t, err, name)
		require.Len(t, whole.ToolCalls, 1, name)
		satisfies(t, forecast.Parameters, string(whole.ToolCalls[0].Arguments))
		assert.Equal(t, jacquard.FinishToolCalls, whole.Finish, name)
	}
	model, _ := modeltest.Open(t, path, jacquard.WithContext(512))
	for seed := range uint64(3) {
		g := jacquard.Generation{Schema: person, Sampling: jacquard.Sampling{Temperature: 0.7, Seed: 1 + seed}}
		satisfies(t, person, ask(t, model, "Describe a person in JSON.", g).Text)
	}
}

func TestLogProbsAreOfTheRawLogits(t *testing.T) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.F32), jacquard.WithPrefill("exact"))
	g := jacquard.Generation{
		MaxTokens: 12, LogProbs: true, TopLogProbs: 3, Schema: json.RawMessage(`{"type": "string", "minLength": 4}`),
		Sampling: jacquard.Sampling{Temperature: 2, RepeatPenalty: 3, FrequencyPenalty: 1, LogitBias: map[int32]float32{'q': 100}},
	}
	whole, err := jacquard.Collect(model.Complete(t.Context(), "123", g))
	require.ErrorIs(t, err, jacquard.ErrIncomplete)
	assert.Contains(t, whole.Text, "q")
	require.Len(t, whole.LogProbs, whole.Usage.ReplyTokens)
	tokens, text := model.Tokenizer().Encode("123", false), ""
	for _, entry := range whole.LogProbs {
		logits, total := modeltest.Logits(t, session, tokens, len(tokens)-1), 0.0
		for _, logit := range logits {
			total += math.Exp(float64(logit))
		}
		require.Len(t, entry.Top, 3)
		for _, one := range append(entry.Top, entry) {
			assert.InDelta(t, float64(logits[one.Token])-math.Log(total), one.Value, 1e-9)
		}
		sorted := slices.Sorted(slices.Values(logits))
		for rank, one := range entry.Top {
			assert.Equal(t, sorted[len(sorted)-1-rank], logits[one.Token])
		}
		tokens, text = append(tokens, entry.Token), text+entry.Piece
	}
	assert.Equal(t, whole.Text, text)
}

func TestFaultsInARequestNameTheirField(t *testing.T) {
	type g = jacquard.Generation
	path, tools := testmodel.GGUF(t, "llama", dtype.Q80), []jacquard.Tool{clock}
	_, session := modeltest.Open(t, path, jacquard.WithContext(200), jacquard.WithMetadata("tokenizer.chat_template", testmodel.QwenTemplate))
	question := []jacquard.Message{{Role: "user", Content: "?"}}
	check := func(err error, field, text string) {
		t.Helper()
		var fault *jacquard.RequestError
		require.ErrorAs(t, err, &fault, text)
		assert.Equal(t, field, fault.Field, text)
		assert.ErrorContains(t, err, text)
	}
	calling := func(arguments string) []jacquard.Message {
		return append(question, jacquard.Message{Role: "assistant", ToolCalls: []jacquard.ToolCall{{Name: "time", Arguments: json.RawMessage(arguments)}}})
	}
	// The session is busy meanwhile, so each fault must be found before its cache is asked for.
	for range session.Complete(t.Context(), "1", g{MaxTokens: 1}) {
		for _, c := range []struct {
			g
			field, text string
		}{
			{g{MaxTokens: -1}, "MaxTokens", "0 or more"},
			{g{Sampling: jacquard.Sampling{PresencePenalty: 3}}, "Sampling", "from -2 to 2"},
			{g{Sampling: jacquard.Sampling{LogitBias: map[int32]float32{1 << 20: 1}}}, "Sampling", "token 1048576"},
			{g{LogProbs: true, TopLogProbs: 21}, "TopLogProbs", "from 0 to 20"},
			{g{TopLogProbs: 1}, "TopLogProbs", "set that too"},
			{g{Schema: json.RawMessage(`{`)}, "Schema", "not JSON"},
			{g{Schema: json.RawMessage(`{"items": {"format": "colour"}}`)}, "Schema", `at #/items, the "format"`},
			{g{RequireTool: true}, "RequireTool", "no tools"},
			{g{Tools: []jacquard.Tool{clock, {Name: "f", Strict: true, Parameters: json.RawMessage(`{"properties": {"a": {"uniqueItems": true}}}`)}}},
				"Tools", `"f" is strict, but its schema is refused: at #/properties/a, "uniqueItems"`},
			{g{Tools: []jacquard.Tool{clock, clock}}, "Tools", `two tools are named "time"`},
			{g{TemplateKwargs: json.RawMessage(`{"messages": []}`)}, "TemplateKwargs", "reserved"},
			{g{Tools: []jacquard.Tool{{Name: "a b"}}}, "Tools", "a name must be"},
			{g{Tools: []jacquard.Tool{{Name: "f", Parameters: json.RawMessage(`[]`)}}}, "Tools", "not a JSON object"},
		} {
			_, err := jacquard.Collect(session.Chat(t.Context(), question, c.g))
			check(err, c.field, c.text)
		}
		_, err := jacquard.Collect(session.Chat(t.Context(), calling("{"), g{}))
		check(err, "Messages", "faulty arguments")
		_, err = jacquard.Collect(session.Complete(t.Context(), "1", g{Tools: tools}))
		check(err, "Tools", "need a chat")
	}
}

func TestToolsWorkWithARealModelWhoseTemplateHasNone(t *testing.T) {
	model, _ := modeltest.Open(t, testenv.RealGGUF(t), jacquard.WithContext(1024))
	g := jacquard.Generation{Tools: []jacquard.Tool{forecast}, RequireTool: true, SingleTool: true, MaxTokens: 120, Sampling: jacquard.Sampling{Temperature: jacquard.Off}}
	history := []jacquard.Message{{Role: "user", Content: "What is the weather in Paris?"}}
	first := ask(t, model, history[0].Content, g)
	require.Len(t, first.ToolCalls, 1)
	satisfies(t, forecast.Parameters, string(first.ToolCalls[0].Arguments))

	history = append(history, jacquard.Message{Role: "assistant", ToolCalls: first.ToolCalls},
		jacquard.Message{Role: "tool", Content: "It is 23 degrees and sunny.", ToolCallID: first.ToolCalls[0].ID})
	second, err := jacquard.Collect(model.Chat(t.Context(), history, jacquard.Generation{MaxTokens: 30, Sampling: g.Sampling}))
	require.NoError(t, err)
	t.Logf("%s, and then %q", first.ToolCalls[0].Arguments, second.Text)
	assert.NotEmpty(t, second.Text)
}
