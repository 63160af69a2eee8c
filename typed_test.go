package jacquard_test

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func saying(text string) []jacquard.Message { return []jacquard.Message{{Role: "user", Content: text}} }

type place struct {
	City string `json:"city"`
	Days uint8  `json:"days,omitempty" jsonschema:"minimum=1,maximum=7"`
}

func TestARealModelAnswersInAStructAndScoresLabels(t *testing.T) {
	model, _ := modeltest.Open(t, testenv.RealGGUF(t), jacquard.WithContext(1024))
	g := jacquard.Generation{MaxTokens: 100}
	type person struct {
		Name string `json:"name"`
		Age  uint8  `json:"age"`
	}
	messages := saying("Ada is 36 years old. Give her name and age.")
	got, err := jacquard.Ask[person](t.Context(), model, messages, g)
	require.NoError(t, err)
	assert.Equal(t, person{"Ada", 36}, got)
	assert.Equal(t, saying("Ada is 36 years old. Give her name and age."), messages)

	scores, err := model.ScoreText(t.Context(), "The capital of France is", []string{" Berlin", " Paris"}, g)
	require.NoError(t, err)
	assert.Greater(t, scores[1].LogProb, scores[0].LogProb+2)
}

// turns is a chatter that gives some replies in order, and then the last again.
type turns struct {
	replies []jacquard.Chunk
	asked   []jacquard.Generation
}

func (c *turns) Chat(_ context.Context, _ []jacquard.Message, g jacquard.Generation) iter.Seq2[jacquard.Chunk, error] {
	c.asked = append(c.asked, g)
	return func(yield func(jacquard.Chunk, error) bool) {
		yield(c.replies[min(len(c.asked), len(c.replies))-1], nil)
	}
}

func calling(arguments ...string) (reply jacquard.Chunk) {
	for _, text := range arguments {
		reply.ToolCalls = append(reply.ToolCalls, jacquard.ToolCall{ID: text, Name: "weather", Arguments: json.RawMessage(text)})
	}
	return reply
}

func TestToolsAreRunUntilTheModelAnswers(t *testing.T) {
	var asked []place
	errDown := errors.New("down")
	weather := jacquard.Func("weather", "", func(_ context.Context, p place) ([]string, error) {
		if asked = append(asked, p); p.City == "Atlantis" {
			return nil, errDown
		}
		return []string{"<5 °C"}, nil
	})
	g := jacquard.Generation{Tools: []jacquard.Tool{weather}, RequireTool: true}
	chatter := &turns{replies: []jacquard.Chunk{calling(`{"city":"Oslo","days":9}`, `{"city":"Oslo","days":2}`), {Text: "Cold."}}}
	reply, history, err := jacquard.RunTools(t.Context(), chatter, saying("?"), g)
	require.NoError(t, err)
	require.Len(t, history, 5)
	assert.Equal(t, []place{{"Oslo", 2}}, asked)
	assert.Contains(t, history[2].Content, "at '/days': maximum")
	assert.Equal(t, jacquard.Message{Role: "tool", Name: "weather", ToolCallID: `{"city":"Oslo","days":2}`, Content: `["<5 °C"]`}, history[3])
	assert.Equal(t, reply.Message(), history[4])
	assert.Equal(t, []bool{true, false}, []bool{chatter.asked[0].RequireTool, chatter.asked[1].RequireTool})

	_, _, err = jacquard.RunTools(t.Context(), &turns{replies: []jacquard.Chunk{calling(`{"city":"Atlantis"}`)}}, saying("?"), g)
	require.ErrorIs(t, err, errDown)

	// This one is a real model, which calls for ever.
	model := acting(t, testmodel.QwenTemplate, "<tool_call>", `{"name": "weather", "arguments": {"city": "Rome"}}`, "</tool_call>")
	asked, g.MaxRounds = nil, 3
	_, history, err = jacquard.RunTools(t.Context(), model, saying("?"), g)
	require.ErrorIs(t, err, jacquard.ErrTooManyRounds)
	assert.Equal(t, slices.Repeat([]place{{City: "Rome"}}, 3), asked)
	assert.Len(t, history, 7)
}

func TestWhatAskAndRunToolsRefuse(t *testing.T) {
	model := acting(t, testmodel.QwenTemplate, `{"city":`, ` "Rome"}`)
	bare := jacquard.Func("f", "", func(context.Context, int) (int, error) { return 0, nil })
	for want, g := range map[string]jacquard.Generation{
		"must be a struct":   {Tools: []jacquard.Tool{bare}},
		"no function to run": {Tools: []jacquard.Tool{clock}},
		"leave Schema empty": {Schema: person},
		"MaxRounds is -1":    {MaxRounds: -1},
		"ran out of tokens":  {MaxTokens: 1},
	} {
		_, err := jacquard.Ask[place](t.Context(), model, saying("?"), g)
		assert.ErrorContains(t, err, want)
	}
	_, err := tryAsking(t, model, "?", jacquard.Generation{Tools: []jacquard.Tool{bare}})
	assert.ErrorContains(t, err, "must be a struct")
	got, err := jacquard.Ask[*place](t.Context(), model, append(saying("?"), jacquard.Message{Role: "assistant", Content: `{"city":`}), jacquard.Generation{MaxTokens: 9})
	if assert.NoError(t, err) {
		assert.Equal(t, "Rome", got.City, "a value that was begun is joined to its rest")
	}
}

func TestMessagesAndToolsGoThroughJSON(t *testing.T) {
	type stored struct {
		Messages []jacquard.Message
		Tools    []jacquard.Tool
	}
	want := stored{
		[]jacquard.Message{
			{Role: "user", Content: "Rain\nin Oslo?"},
			{Role: "assistant", Reasoning: "Ask.", ToolCalls: []jacquard.ToolCall{{ID: "1", Name: "weather", Arguments: json.RawMessage(`{"z":1,"a":2}`)}}},
			{Role: "tool", Content: "Yes", ToolCallID: "1"},
		},
		[]jacquard.Tool{{Name: "weather", Description: "Today's", Parameters: json.RawMessage(`{"type":"object"}`)}, {Name: "time"}},
	}
	const openAI = `{"Messages": [{"role": "user", "content": "Rain\nin Oslo?"},
		{"role": "assistant", "content": "", "reasoning_content": "Ask.",
			"tool_calls": [{"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{\"z\":1,\"a\":2}"}}]},
		{"role": "tool", "content": "Yes", "tool_call_id": "1"}],
		"Tools": [{"type": "function", "function": {"name": "weather", "description": "Today's", "parameters": {"type":"object"}}},
			{"type": "function", "function": {"name": "time"}}]}`
	const firstRelease = `{"Messages":[{"Role":"user","Content":"Rain\nin Oslo?","Reasoning":"","ToolCalls":null,"ToolCallID":""},
		{"Role":"assistant","Content":"","Reasoning":"Ask.","ToolCalls":[{"ID":"1","Name":"weather","Arguments":{"z":1,"a":2}}],"ToolCallID":""},
		{"Role":"tool","Content":"Yes","Reasoning":"","ToolCalls":null,"ToolCallID":"1"}],
		"Tools":[{"Name":"weather","Description":"Today's","Parameters":{"type":"object"}},{"Name":"time","Description":"","Parameters":null}]}`
	inParts := strings.NewReplacer(`"Rain\nin Oslo?"`, `[{"type": "text", "text": "Rain"}, {"type": "text", "text": "in Oslo?"}]`, `"content": ""`, `"content": null`)
	written, err := json.Marshal(want)
	require.NoError(t, err)
	assert.JSONEq(t, openAI, string(written))
	for _, text := range []string{openAI, inParts.Replace(openAI), firstRelease} {
		var got stored
		require.NoError(t, json.Unmarshal([]byte(text), &got))
		assert.Equal(t, want, got)
	}
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"content": [{"type": "input_audio"}]}`), new(jacquard.Message)), "only text")
}

func TestTokensAreCountedAsChatReadsThem(t *testing.T) {
	model := actingWith(t, knowing(testmodel.QwenTemplate, nil), []string{"Hi"}, jacquard.WithContext(1024))
	g := jacquard.Generation{Tools: []jacquard.Tool{clock}}
	count, err := model.CountTokens(t.Context(), saying("?"), g)
	require.NoError(t, err)
	assert.Zero(t, model.Stats().Passes)
	assert.Equal(t, ask(t, model, "?", g).Usage.PromptTokens, count)
	long, err := model.CountTokens(t.Context(), saying(strings.Repeat("?", 5001)), g)
	require.NoError(t, err)
	assert.Equal(t, count+5000, long)
}

func TestAScoreIsTheSumOfItsTokensLogProbs(t *testing.T) {
	for _, name := range []string{"llama", "qwen35", "gemma3"} {
		model, _ := modeltest.Open(t, testmodel.GGUF(t, name, dtype.F32), jacquard.WithMetadata("tokenizer.chat_template", testmodel.QwenTemplate))
		prompt, continuations := strings.Repeat("1 + 2 = 3; ", 9)+"4", []string{" ?!", " 77777777777", "."}
		scores, err := model.ScoreText(t.Context(), prompt, continuations, jacquard.Generation{})
		require.NoError(t, err)
		session, err := model.NewSession()
		require.NoError(t, err)
		for i, continuation := range continuations {
			tokens, err := model.Tokenizer().EncodePrompt(t.Context(), prompt+continuation, 1000)
			require.NoError(t, err)
			count, want := len(model.Tokenizer().Encode(prompt+continuation, false))-len(model.Tokenizer().Encode(prompt, false)), 0.0
			require.NoError(t, session.Prefill(t.Context(), tokens[:len(tokens)-1], len(tokens)-1-count, func(position int, logits []float32) {
				total := 0.0
				for _, logit := range logits {
					total += math.Exp(float64(logit))
				}
				want += float64(logits[tokens[position+1]]) - math.Log(total)
			}))
			assert.Equal(t, count, scores[i].Tokens, name)
			assert.InDelta(t, want, scores[i].LogProb, 1e-9, name) // the same logits, summed in another order
		}
		// A control token's spelling stays text, and the template's own tokens are not scored.
		scores, err = model.Score(t.Context(), saying("?"), []string{"7", "<|im_end|>"}, jacquard.Generation{})
		require.NoError(t, err)
		assert.Equal(t, 1, scores[0].Tokens, name)
		assert.Greater(t, scores[1].Tokens, 3, name)
	}
}
