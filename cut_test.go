package jacquard_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func TestAValueThatRunsOutOfTokensIsTheTextSoFar(t *testing.T) {
	lines := append(strings.SplitAfter(`{"essay": "The loom is an old machine that weaves cloth from two sets of threads, one held `+
		`taut and another passed between them",`, " "), `"price":`, "12", "5}")
	model, text := acting(t, testmodel.LlamaTemplate, lines...), strings.Join(lines, "")
	g := jacquard.Generation{MaxTokens: 16, Schema: json.RawMessage(
		`{"properties": {"essay": {"type": "string"}, "price": {"type": "number"}}, "required": ["essay", "price"]}`)}
	cut, err := tryAsking(t, model, "?", g)
	assert.ErrorIs(t, err, jacquard.ErrIncomplete)
	assert.Equal(t, []any{strings.Join(lines[:16], ""), jacquard.FinishLength, 16}, []any{cut.Text, cut.Finish, cut.Usage.ReplyTokens})

	g.MaxTokens = len(lines)
	whole := ask(t, model, "?", g)
	assert.Equal(t, []any{text, jacquard.FinishStop}, []any{whole.Text, whole.Finish}, "the last token may end the value")

	cut, err = tryAsking(t, acting(t, testmodel.LlamaTemplate, "12", "5"), "?", jacquard.Generation{MaxTokens: 1, Schema: json.RawMessage(`{"type": "integer"}`)})
	assert.ErrorIs(t, err, jacquard.ErrIncomplete, "12 is valid, but it is not the model's number")
	assert.Equal(t, "12", cut.Text)
}

func TestAValueThatFillsTheContextIsIncomplete(t *testing.T) {
	model, _ := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithContext(32))
	g := jacquard.Generation{Schema: json.RawMessage(`{"minItems": 100}`)}
	cut, err := jacquard.Collect(model.Complete(t.Context(), "1", g))
	assert.ErrorIs(t, err, jacquard.ErrIncomplete)
	assert.Equal(t, []any{jacquard.FinishLength, 32}, []any{cut.Finish, cut.Usage.ReplyTokens})

	for chunk := range model.Complete(t.Context(), "1", g) {
		if chunk.Finish != "" {
			break // and the error must not follow
		}
	}
}

func TestAReplyThatWasCutCanBeContinued(t *testing.T) {
	goOn := func(model *jacquard.Model, last jacquard.Message, g jacquard.Generation) (jacquard.Chunk, error) {
		last.Role = "assistant"
		return jacquard.Collect(model.Chat(t.Context(), []jacquard.Message{{Role: "user", Content: "?"}, last}, g))
	}
	model := acting(t, testmodel.QwenTemplate, " two", `"]`)
	g := jacquard.Generation{Schema: json.RawMessage(`{"items": {"type": "string"}}`), Tools: []jacquard.Tool{clock}, MaxTokens: 9}
	rest, err := goOn(model, jacquard.Message{Content: `["one`}, g)
	require.NoError(t, err)
	assert.Equal(t, []any{` two"]`, jacquard.FinishStop}, []any{rest.Text, rest.Finish})
	_, err = goOn(model, jacquard.Message{Content: `[1`}, g)
	assert.ErrorContains(t, err, "not the start of a value")

	rest, err = goOn(model, jacquard.Message{Reasoning: "one"}, jacquard.Generation{})
	require.NoError(t, err)
	assert.Equal(t, ` two"]`, rest.Reasoning, "its first space is the model's")

	rest, err = goOn(acting(t, testmodel.QwenTemplate, "<think>", " opens it"), jacquard.Message{Content: "The tag "}, jacquard.Generation{})
	require.NoError(t, err)
	assert.Equal(t, []string{"<think> opens it", ""}, []string{rest.Text, rest.Reasoning}, "reasoning cannot start in mid-answer")
}

func TestACallThatWasCutIsNoCall(t *testing.T) {
	model := acting(t, testmodel.QwenTemplate, "Wait.\n", `<tool_call>{"name": "time", "arguments": {}}</tool_call>`+"\n",
		`<tool_call>{"name": "weather", `, `"arguments": {"city": "Ly`, `on"}}`, "\n</tool_call>")
	for limit, want := range map[int]struct {
		calls int
		err   error
	}{1: {0, nil}, 2: {1, nil}, 3: {1, jacquard.ErrIncomplete}, 4: {1, jacquard.ErrIncomplete}, 5: {1, jacquard.ErrIncomplete}, 6: {2, nil}} {
		cut, err := tryAsking(t, model, "?", jacquard.Generation{Tools: []jacquard.Tool{clock, forecast}, MaxTokens: limit})
		assert.Equal(t, []any{"Wait.", want.calls, jacquard.FinishLength, want.err}, []any{cut.Text, len(cut.ToolCalls), cut.Finish, err}, limit)
	}
}

// restless opens a model with random weights, and returns a bias that makes it open and close things often.
// With tokens, its vocabulary has one for each marker, and otherwise it must spell them in halves.
func restless(t *testing.T, template string, tokens bool) (*jacquard.Model, map[int32]float32) {
	pieces := []string{"<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>"}
	if !tokens {
		pieces = []string{"<", "think>", "/think>", "tool_call>", "/tool_call>"}
	}
	pieces = append(pieces, `{"name": "`, `time", "`, `weather", "`, `arguments": `, `parameters": `, `{"city": "`, `"}`, "}", "\n",
		"\n<function=", "time>\n", "weather>\n<parameter=city>\n", "\n</parameter>\n", "</function>")
	bias := map[int32]float32{}
	path := edited(t, func(f *plugin.File) {
		md := f.Metadata
		md["tokenizer.chat_template"] = template
		for i, piece := range pieces {
			id := 256 + i
			md["tokenizer.ggml.tokens"].([]string)[id], md["tokenizer.ggml.token_type"].([]int32)[id] = piece, userDefined
			bias[int32(id)] = 5
		}
		end, _ := md.Int("tokenizer.ggml.eos_token_id")
		bias[int32(end)] = 4
	})
	model, _ := modeltest.Open(t, path, jacquard.WithPrefill("exact"), jacquard.WithContext(1024), jacquard.WithThreads(1))
	return model, bias
}

func TestAReplyCutAtAnyTokenIsAPrefixOfTheUncutOne(t *testing.T) {
	tools := []jacquard.Tool{clock, {Name: "weather", Parameters: json.RawMessage(`{"properties": {"city": {"type": "string"}}, "required": ["city"]}`)}}
	kinds := []jacquard.Generation{{}, {Schema: tools[1].Parameters}, {Tools: tools}, {Tools: tools, RequireTool: true}, {Tools: tools, Schema: tools[1].Parameters}}
	spell := func(c jacquard.Chunk) (calls []string) {
		for _, call := range c.ToolCalls {
			calls = append(calls, call.Name+string(call.Arguments))
		}
		return calls
	}
	random, seen := rand.New(rand.NewPCG(13, 0)), map[string]int{}
	for _, name := range []string{"qwen", "tagged", "llama"} {
		for _, tokens := range []bool{true, false} {
			model, bias := restless(t, toolTemplates[name], tokens)
			for _, g := range slices.Concat(kinds, kinds) {
				g.Sampling = jacquard.Sampling{Temperature: 1, LogitBias: bias, Seed: random.Uint64()}
				g.MaxTokens, g.NoReasoning = 30, random.IntN(2) == 0
				whole, err := tryAsking(t, model, "?", g)
				require.True(t, err == nil || errors.Is(err, jacquard.ErrIncomplete), err)
				seen["calls"] += len(whole.ToolCalls)
				for g.MaxTokens = 1; g.MaxTokens < whole.Usage.ReplyTokens; g.MaxTokens++ {
					cut, err := tryAsking(t, model, "?", g)
					require.Equal(t, []any{jacquard.FinishLength, g.MaxTokens}, []any{cut.Finish, cut.Usage.ReplyTokens}, err)
					require.True(t, strings.HasPrefix(whole.Text, cut.Text), "%q, and cut %q", whole.Text, cut.Text)
					require.True(t, strings.HasPrefix(whole.Reasoning, cut.Reasoning), "%q, and cut %q", whole.Reasoning, cut.Reasoning)
					require.LessOrEqual(t, len(cut.ToolCalls), len(whole.ToolCalls))
					require.True(t, slices.Equal(spell(whole)[:len(cut.ToolCalls)], spell(cut)), "%q, and cut %q", spell(whole), spell(cut))
					switch {
					case (g.Schema != nil || g.RequireTool) && cut.ToolCalls == nil:
						require.ErrorIs(t, err, jacquard.ErrIncomplete)
					case g.Tools == nil:
						require.NoError(t, err)
					case err != nil:
						seen["cut calls"]++
					}
					seen["text"] += min(len(cut.Text), 1)
					seen["reasoning"] += min(len(cut.Reasoning), 1)
				}
			}
		}
	}
	for _, what := range []string{"calls", "cut calls", "text", "reasoning"} {
		assert.Greater(t, seen[what], 10, what)
	}
}
