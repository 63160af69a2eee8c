package jacquard

import (
	"iter"
	"strings"
	"time"
)

// Chunk is a piece of a reply. Only the last has Finish and Usage.
type Chunk struct {
	// Text is the answer, and Reasoning what a model thinks before it. Both are valid UTF-8.
	Text, Reasoning string
	// ToolCalls are whole: a call is never cut between chunks.
	ToolCalls []ToolCall
	// LogProbs has an entry for each token since the last chunk, if they were asked for.
	// That is every token of the reply: those of reasoning and calls, and the one that ends the turn.
	LogProbs []LogProb
	Finish   Finish
	Usage    Usage
}

// LogProb is how likely the model held a token to be, before any sampling or schema.
type LogProb struct {
	Token int32
	// Piece is the token's bytes, which may be part of a character. A control token, such as the
	// one that ends the turn, adds none to a reply. In Top it has its name, such as <|im_end|>.
	Piece string
	// Value is the probability's natural logarithm.
	Value float64
	// Top has the likeliest tokens in this place, the likeliest first.
	Top []LogProb
}

// Finish says why a reply ended.
type Finish string

// The reasons.
const (
	// FinishStop means that the model ended its turn or wrote a stop string.
	FinishStop Finish = "stop"
	// FinishLength means that the reply reached MaxTokens or filled the context.
	// If a value or a call was under way, [ErrIncomplete] follows.
	FinishLength Finish = "length"
	// FinishToolCalls means that the model ended its turn to wait for tools.
	FinishToolCalls Finish = "tool_calls"
)

// Usage counts the work behind a reply.
type Usage struct {
	// PromptTokens includes CachedTokens, which a cache already held.
	PromptTokens, CachedTokens int
	// ReplyTokens includes ReasoningTokens, and the token that ended the turn.
	ReplyTokens, ReasoningTokens int
	// Guesses counts the guessed tokens that were checked for the reply, and GuessesAccepted those that were right.
	// Each of those saved a step. They turn on the machine's speed, and change nothing else.
	Guesses, GuessesAccepted int
	// Prefill is the time to the first token's logits, and Decode the time for the rest.
	// Neither includes the wait for a free cache, or what the caller spends between chunks.
	Prefill, Decode time.Duration
}

// Collect joins a reply's chunks into one. With an error, such as [ErrIncomplete], it returns what came before.
func Collect(reply iter.Seq2[Chunk, error]) (whole Chunk, err error) {
	var text, reasoning strings.Builder
	for chunk, failure := range reply {
		err = failure
		if err != nil {
			break
		}
		text.WriteString(chunk.Text)
		reasoning.WriteString(chunk.Reasoning)
		whole.ToolCalls, whole.LogProbs = append(whole.ToolCalls, chunk.ToolCalls...), append(whole.LogProbs, chunk.LogProbs...)
		whole.Finish, whole.Usage = chunk.Finish, chunk.Usage
	}
	whole.Text, whole.Reasoning = text.String(), reasoning.String()
	return whole, err
}
