package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/reply/sample"
)

const twoTools = `"tools":[{"type":"function","function":{"name":"a","description":"A","parameters":{"z":1,"b":2},"strict":true}},` +
	`{"type":"function","function":{"name":"b"}}]`

func decode(body []byte, read func(*object) textRequest) (q textRequest, err error) {
	err = readBody(body, func(o *object) { q = readText(o, read) })
	return q, err
}

func chatWith(t *testing.T, fields string) *chat {
	t.Helper()
	q, err := decode([]byte("{"+hello+","+fields+"}"), readChat)
	require.NoError(t, err, fields)
	return q.(*chat)
}

func TestParametersReachTheGeneration(t *testing.T) {
	type g = jacquard.Generation
	a, b := jacquard.Tool{Name: "a", Description: "A", Parameters: json.RawMessage(`{"z":1,"b":2}`), Strict: true}, jacquard.Tool{Name: "b"}
	for fields, change := range map[string]func(*g){
		`"user":"","store":true,"temperature":null,"anything":null,"modalities":[ "text" ]`: func(*g) {},

		`"temperature":0,"top_k":5,"top_p":0.5,"min_p":0.25`: func(g *g) {
			g.Sampling.Temperature, g.Sampling.TopK, g.Sampling.TopP, g.Sampling.MinP = jacquard.Off, 5, 0.5, 0.25
		},
		`"presence_penalty":-1,"frequency_penalty":2`:     func(g *g) { g.Sampling.PresencePenalty, g.Sampling.FrequencyPenalty = -1, 2 },
		`"repeat_penalty":1.5,"repeat_last_n":-1`:         func(g *g) { g.Sampling.RepeatPenalty, g.Sampling.RepeatLastN = 1.5, jacquard.Off },
		`"repeat_penalty":1.5,"repeat_last_n":0`:          func(g *g) { g.Sampling.RepeatPenalty, g.Sampling.RepeatLastN = jacquard.Off, jacquard.Off },
		`"mirostat":2,"top_n_sigma":-1,"ignore_eos":true`: func(g *g) { g.Sampling.Mirostat, g.Sampling.TopNSigma, g.Sampling.IgnoreEOS = 2, jacquard.Off, true },
		`"dry_multiplier":1,"dry_penalty_last_n":0`:       func(g *g) { g.Sampling.DRYMultiplier, g.Sampling.DRYLastN = jacquard.Off, jacquard.Off },
		`"dry_sequence_breakers":[]`:                      func(g *g) { g.Sampling.DRYBreakers = []string{} },
		`"top_p":0`:                                       func(g *g) { g.Sampling.TopP, g.Sampling.TopK = jacquard.Off, 1 },
		`"top_k":-1,"max_tokens":-1`:                      func(g *g) { g.Sampling.TopK = jacquard.Off },
		`"logit_bias":{"7":-100}`:                         func(g *g) { g.Sampling.LogitBias = map[int32]float32{7: -100} },
		`"max_tokens":9`:                                  func(g *g) { g.MaxTokens = 9 },
		`"max_completion_tokens":4,"max_tokens":9`:        func(g *g) { g.MaxTokens = 4 },
		`"stop":"x"`:                       func(g *g) { g.Stop = []string{"x"} },
		`"stop":["x","","y"]`:              func(g *g) { g.Stop = []string{"x", "y"} },
		`"logprobs":true,"top_logprobs":3`: func(g *g) { g.LogProbs, g.TopLogProbs = true, 3 },
		`"reasoning_effort":"none"`:        func(g *g) { g.NoReasoning = true },

		`"chat_template_kwargs":{"enable_thinking":false}`: func(g *g) { g.NoReasoning = true },
		`"chat_template_kwargs":{"date":1}`:                func(g *g) { g.TemplateKwargs = json.RawMessage(`{"date":1}`) },
		`"chat_template_kwargs":{"enable_thinking":true}`:  func(g *g) { g.Reasoning = true },
		`"reasoning_effort":"medium"`:                      func(g *g) { g.Reasoning = true },
		`"response_format":{"type":"text"}`:                func(*g) {},
		`"response_format":{"type":"json_object"}`:         func(g *g) { g.Schema = json.RawMessage(`{"type":"object"}`) },

		`"response_format":{"type":"json_object","schema":{"z":1}}`:                                  func(g *g) { g.Schema = json.RawMessage(`{"z":1}`) },
		`"response_format":{"type":"json_schema","json_schema":{"name":"n","schema":{"z":1,"b":2}}}`: func(g *g) { g.Schema = a.Parameters },

		twoTools:                                  func(g *g) { g.Tools = []jacquard.Tool{a, b} },
		twoTools + `,"tool_choice":"auto"`:        func(g *g) { g.Tools = []jacquard.Tool{a, b} },
		twoTools + `,"parallel_tool_calls":false`: func(g *g) { g.Tools, g.SingleTool = []jacquard.Tool{a, b}, true },
		twoTools + `,"tool_choice":"none"`:        func(*g) {},
		twoTools + `,"tool_choice":"required"`:    func(g *g) { g.Tools, g.RequireTool = []jacquard.Tool{a, b}, true },

		twoTools + `,"tool_choice":{"type":"function","function":{"name":"b"}}`: func(g *g) { g.Tools, g.RequireTool = []jacquard.Tool{b}, true },
	} {
		want := g{Sampling: jacquard.Sampling{Temperature: 1, RepeatLastN: 64, Seed: 3}}
		change(&want)
		assert.Equal(t, want, chatWith(t, `"seed":3,`+fields).choice(says(), 0), fields)
	}
}

func TestOnlyASeedThatIsGivenFixesTheDraws(t *testing.T) {
	for fields, fixed := range map[string]bool{`"seed":null`: false, `"seed":-1`: false, `"seed":0`: true, `"seed":-2`: true} {
		for index := range 3 {
			assert.Equal(t, fixed, chatWith(t, `"n":3,`+fields).choice(says(), index).Sampling.Seed != 0, fields)
		}
	}
}

func TestARequestOverridesTheModelsSampling(t *testing.T) {
	type s = jacquard.Sampling
	const off = jacquard.Off
	model := &scripted{sampling: s{Temperature: 0.6, TopK: 20, TopP: 0.9, MinP: 0.1, RepeatPenalty: 1.1, RepeatLastN: off}}
	for fields, want := range map[string]s{
		`"temperature":null`: model.sampling,
		`"temperature":1`:    {Temperature: 1, TopK: 20, TopP: 0.9, MinP: 0.1, RepeatPenalty: 1.1, RepeatLastN: off},
		`"temperature":0,"top_k":0,"top_p":1,"min_p":0,"repeat_penalty":1,"repeat_last_n":9`: {
			Temperature: off, TopK: off, TopP: 1, MinP: off, RepeatPenalty: 1, RepeatLastN: 9},
	} {
		assert.Equal(t, want, chatWith(t, fields).choice(model, 0).Sampling, fields)
	}
}

func TestMessagesOfEveryKindAreRead(t *testing.T) {
	q, err := decode([]byte("\uFEFF"+`{"messages":[`+"\r\n"+`
		{"role":"developer","content":[{"type":"text","text":"Be"},{"type":"text","text":"brief."}]},
		{"role":"user","content":"Rain?","name":"ada"},
		{"role":"assistant","content":null,"refusal":null,"annotations":[],"reasoning_content":"Ask.","tool_calls":[
			{"id":"1","index":0,"type":"function","function":{"name":"a","arguments":" {\"x\": 1}"}},
			{"id":"2","function":{"name":"b","arguments":""}},
			{"id":"3","function":{"name":"c","arguments":{"y":2}}}]},
		{"role":"tool","tool_call_id":"1","content":""}]}`), readChat)
	require.NoError(t, err)
	assert.Equal(t, []jacquard.Message{
		{Role: "system", Content: "Be\nbrief."},
		{Role: "user", Content: "Rain?", Name: "ada"},
		{Role: "assistant", Reasoning: "Ask.", ToolCalls: []jacquard.ToolCall{
			{ID: "1", Name: "a", Arguments: json.RawMessage(`{"x": 1}`)},
			{ID: "2", Name: "b", Arguments: json.RawMessage(`{}`)},
			{ID: "3", Name: "c", Arguments: json.RawMessage(`{"y":2}`)},
		}},
		{Role: "tool", ToolCallID: "1"},
	}, q.(*chat).messages)
}

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
}

// refusals are fields of a chat, or of a completion if they start with a prompt, and the param and code of their fault.
// A later "messages" replaces the sound one.
var refusals = [][3]string{
	{`"messages":null`, "messages", codeMissing},
	{`"messages":[]`, "messages", codeValue},
	{`"messages":"Hi"`, "messages", codeType},
	{`"messages":[{"role":"user","content":""},7]`, "messages[1]", codeType},
	{`"messages":[null]`, "messages[0].role", codeMissing},
	{`"messages":[{"role":"function","content":""}]`, "messages[0].role", codeUnsupported},
	{`"messages":[{"role":"user"}]`, "messages[0].content", codeMissing},
	{`"messages":[{"role":"user","content":5}]`, "messages[0].content", codeType},
	{`"messages":[{"role":"user","content":[{"type":"image_url"}]}]`, "messages[0].content[0].type", codeUnsupported},
	{`"messages":[{"role":"user","content":[{"type":"text"}]}]`, "messages[0].content[0].text", codeMissing},
	{`"messages":[{"role":"tool","content":""}]`, "messages[0].tool_call_id", codeMissing},
	{`"messages":[{"role":"assistant","function_call":{}}]`, "messages[0].function_call", "unsupported_parameter"},
	{`"messages":[{"role":"assistant","tool_calls":[{"function":{"name":"a","arguments":"[1]"}}]}]`, "messages[0].tool_calls[0].function.arguments", codeValue},
	{fmt.Sprintf(`"messages":[{"role":"assistant","tool_calls":[{"function":{"name":"a","arguments":%q}}]}]`, nested(65)), "messages[0].tool_calls[0].function.arguments", codeValue},
	{`"temprature":1`, "temprature", codeUnknown},
	{`"Temperature":1`, "Temperature", codeUnknown},
	{`"temperature":"hot"`, "temperature", codeType},
	{`"temperature":1e999`, "temperature", codeType},
	{`"temperature":-0.1`, "temperature", codeValue},
	{`"top_p":1.1`, "top_p", codeValue},
	{`"n":0`, "n", codeValue},
	{`"n":33`, "n", codeValue},
	{`"seed":1.5`, "seed", codeType},
	{`"max_tokens":0`, "max_tokens", codeValue},
	{`"max_completion_tokens":-2`, "max_completion_tokens", codeValue},
	{`"stop":[1]`, "stop", codeType},
	{`"stop":"` + strings.Repeat("x", maxStopLength+1) + `"`, "stop", codeValue},
	{`"logit_bias":{"the":1}`, "logit_bias", codeValue},
	{`"logit_bias":{"1":"2"}`, "logit_bias", codeType},
	{`"logit_bias":[]`, "logit_bias", codeType},
	{`"logit_bias":{"1":101}`, "logit_bias", codeValue},
	{`"top_logprobs":2`, "top_logprobs", codeValue},
	{`"stream_options":{"include_usage":1}`, "stream_options.include_usage", codeType},
	{`"response_format":{"type":"xml"}`, "response_format.type", codeUnsupported},
	{`"response_format":{"type":"json_schema","json_schema":{"name":"n"}}`, "response_format.json_schema.schema", codeMissing},
	{`"response_format":{"type":"json_object","json_schema":{}}`, "response_format.json_schema", codeUnknown},
	{`"tools":[{"type":"custom"}]`, "tools[0].type", codeUnsupported},
	{`"tools":[{"type":"function","function":{"name":"a","parameters":"{}"}}]`, "tools[0].function.parameters", codeType},
	{`"tool_choice":"required"`, "tool_choice", codeValue},
	{twoTools + `,"tool_choice":{"type":"function","function":{"name":"c"}}`, "tool_choice.function.name", codeValue},
	{`"reasoning_effort":"high"`, "reasoning_effort", codeUnsupported},
	{`"chat_template_kwargs":{"enable_thinking":1}`, "chat_template_kwargs.enable_thinking", codeType},
	{`"functions":[{}]`, "functions", "unsupported_parameter"},
	{`"modalities":["audio"]`, "modalities", "unsupported_parameter"},
	{`"mirostat":3`, "mirostat", codeValue},
	{`"dry_allowed_length":1.5`, "dry_allowed_length", codeValue},
	{`"dry_sequence_breakers":[""]`, "dry_sequence_breakers", codeValue},
	{`"n_probs":2`, "n_probs", "unsupported_parameter"},
	{`"grammar":"root ::= x"`, "grammar", "unsupported_parameter"},
	{`"prompt":null`, "prompt", codeMissing},
	{`"prompt":[]`, "prompt", codeValue},
	{`"prompt":[1,2]`, "prompt", codeType},
	{`"prompt":["a","b"],"n":17`, "prompt", codeValue},
	{`"prompt":"a","suffix":"b"`, "suffix", "unsupported_parameter"},
	{`"prompt":"a","best_of":2`, "best_of", "unsupported_parameter"},
	{`"prompt":"a","echo":true,"logprobs":0`, "echo", codeUnsupported},
	{`"prompt":"a","logprobs":true`, "logprobs", codeType},
	{`"prompt":"a","tools":[]`, "tools", codeUnknown},
}

func bodyOf(fields string) (body string, read func(*object) textRequest) {
	if strings.HasPrefix(fields, `"prompt"`) {
		return "{" + fields + "}", readCompletion
	}
	return "{" + hello + "," + fields + "}", readChat
}

func TestAFaultNamesItsParameter(t *testing.T) {
	for _, c := range refusals {
		body, read := bodyOf(c[0])
		_, err := decode([]byte(body), read)
		got, ok := errors.AsType[*apiError](err)
		require.True(t, ok, c[0])
		assert.Equal(t, c[1]+" "+c[2], got.param+" "+got.code, c[0])
		assert.True(t, strings.HasPrefix(got.message, c[1]+" "), got.message)
	}
	_, err := decode([]byte(`{`+hello+`,"temprature":1}`), readChat)
	assert.ErrorContains(t, err, "did you mean temperature?")
}

func TestABodyMustBeOneObjectWithinTheLimits(t *testing.T) {
	for body, want := range map[string]string{
		``:                            "not valid JSON",
		`{` + hello + `}x`:            "not valid JSON",
		`[]`:                          "must be a JSON object",
		`null`:                        "must be a JSON object",
		"{\"user\":\"\xff\"}":         "not valid UTF-8",
		nested(65):                    "limit of 64",
		`{"a":"\\","b":` + nested(64): "limit of 64",

		`{"messages":[` + strings.Repeat("{},", maxValues/2) + `{}]}`: "more values than the limit",
	} {
		_, err := decode([]byte(body), readChat)
		assert.ErrorContains(t, err, want)
	}
	chatWith(t, `"metadata":`+nested(63))
	chatWith(t, `"user":"\"`+strings.Repeat("[", 100)+`"`)
}

// depthOf is the nesting of a decoded value.
func depthOf(value any) (depth int) {
	switch v := value.(type) {
	case map[string]any:
		for _, item := range v {
			depth = max(depth, depthOf(item))
		}
	case []any:
		for _, item := range v {
			depth = max(depth, depthOf(item))
		}
	default:
		return 0
	}
	return depth + 1
}

func FuzzDecode(f *testing.F) {
	for _, c := range append(refusals, [3]string{twoTools}, [3]string{`"metadata":` + nested(63)}, [3]string{`"prompt":["a","b"],"n":2,"logprobs":1`}) {
		body, _ := bodyOf(c[0])
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, read := range []func(*object) textRequest{readChat, readCompletion} {
			q, err := decode(body, read)
			if err != nil {
				refusal, ok := errors.AsType[*apiError](err)
				require.True(t, ok, err)
				assert.Equal(t, http.StatusBadRequest, refusal.status)
				assert.Less(t, len(refusal.message), 2000)
				continue
			}
			var whole any
			_ = json.Unmarshal(body, &whole) // a number out of range fails, in a field that is ignored
			assert.LessOrEqual(t, depthOf(whole), maxNesting)
			o := q.outline()
			require.True(t, o.choices >= 1 && o.choices <= maxChoices)
			assert.NoError(t, sample.Settings(o.generation.Sampling).Check())
			assert.GreaterOrEqual(t, o.generation.MaxTokens, 0)
			assert.NotNil(t, q.whole(o.choices-1, jacquard.Chunk{}))
		}
	})
}
