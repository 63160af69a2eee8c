package server

import (
	"time"

	"github.com/jacquard/jacquard"
)

// tally adds up the work behind a request's choices.
type tally struct {
	usage   usage
	timings timings
	// decoded leaves out each reply's first token, which the prefill gives.
	decoded int
}

// usage is OpenAI's account, in which a prompt counts once however many choices it has.
type usage struct {
	Prompt        int `json:"prompt_tokens"`
	Completion    int `json:"completion_tokens"`
	Total         int `json:"total_tokens"`
	PromptDetails struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

// timings is llama.cpp's, which counts what was computed.
type timings struct {
	Cached             int     `json:"cache_n"`
	Prompt             int     `json:"prompt_n"`
	PromptMS           float64 `json:"prompt_ms"`
	PromptPerToken     float64 `json:"prompt_per_token_ms"`
	PromptPerSecond    float64 `json:"prompt_per_second"`
	Predicted          int     `json:"predicted_n"`
	PredictedMS        float64 `json:"predicted_ms"`
	PredictedPerToken  float64 `json:"predicted_per_token_ms"`
	PredictedPerSecond float64 `json:"predicted_per_second"`
	Guesses            int     `json:"draft_n"`
	GuessesAccepted    int     `json:"draft_n_accepted"`
}

func (t *tally) add(work jacquard.Usage, newPrompt bool) {
	u := &t.usage
	if newPrompt {
		u.Prompt += work.PromptTokens
		u.PromptDetails.Cached += work.CachedTokens
	}
	u.Completion += work.ReplyTokens
	u.CompletionDetails.Reasoning += work.ReasoningTokens
	u.Total = u.Prompt + u.Completion

	m := &t.timings
	m.Cached += work.CachedTokens
	m.Prompt += work.PromptTokens - work.CachedTokens
	m.PromptMS += float64(work.Prefill) / float64(time.Millisecond)
	m.PromptPerToken, m.PromptPerSecond = rates(m.Prompt, m.PromptMS)
	m.Predicted += work.ReplyTokens
	m.PredictedMS += float64(work.Decode) / float64(time.Millisecond)
	m.Guesses += work.Guesses
	m.GuessesAccepted += work.GuessesAccepted
	t.decoded += work.ReplyTokens - 1
	m.PredictedPerToken, m.PredictedPerSecond = rates(t.decoded, m.PredictedMS)
}

func rates(tokens int, ms float64) (msPerToken, perSecond float64) {
	if tokens <= 0 || ms <= 0 {
		return 0, 0
	}
	return ms / float64(tokens), 1000 * float64(tokens) / ms
}
