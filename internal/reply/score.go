package reply

import (
	"context"

	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/reply/sample"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// SharedStart is how many tokens come before the continuations, given each prompt with its continuation, and that one's text.
// A token that straddles the two counts as the continuation's, and then so does its part of the prompt in all the others.
func SharedStart(texts [][]int32, continuations []string, words *tokenizer.Tokenizer) int {
	shared := len(texts[0])
	for i, tokens := range texts {
		start := len(tokens)
		for covered := 0; start > 0 && covered < len(continuations[i]); covered += len(words.Name(tokens[start])) {
			start--
		}
		shared = min(shared, start)
		for at := range shared {
			if tokens[at] != texts[0][at] {
				shared = at
				break
			}
		}
	}
	return shared
}

// LogProbOf adds up the log-probabilities of some tokens, from a position of at least 1 on.
func LogProbOf(ctx context.Context, sequence *engine.Sequence, tokens []int32, from int) (sum float64, fault error) {
	read := engine.Input{Tokens: tokens[:len(tokens)-1]}
	if err := sequence.Reuse(ctx, read, from-1); err != nil {
		return 0, err
	}
	var odds sample.Odds
	visit := func(position int, logits []float32) {
		if _, err := odds.Read(logits, 0); err != nil {
			fault = err
			return
		}
		sum += odds.Of(tokens[position+1])
	}
	if err := sequence.Extend(ctx, engine.Prefill, read.From(sequence.Len()), engine.Results{Last: len(tokens) - from, Visit: visit}); err != nil {
		return 0, err
	}
	return sum, fault
}
