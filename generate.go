package jacquard

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/reply"
	"github.com/jacquard/jacquard/internal/reply/sample"
)

// run yields chunks until the reply ends or the caller has had enough.
func (r *request) run(ctx context.Context, sequence *engine.Sequence, yield func(Chunk, error) bool) error {
	w := &writer{request: r, parser: reply.NewParser(r.form, r.generation.Stop), usage: Usage{PromptTokens: len(r.tokens)}}
	var logits []float32
	keep := func(_ int, last []float32) { logits = last }
	start := time.Now()
	cached, err := sequence.Prompt(ctx, r.tokens, keep)
	if err != nil {
		return err
	}
	w.usage.CachedTokens, w.usage.Prefill = cached, time.Since(start)
	for {
		finish, err := w.next(logits)
		if err != nil {
			return err
		}
		if finish != "" {
			if yield(w.last(finish), nil) && finish == FinishLength && w.incomplete() {
				return ErrIncomplete
			}
			return nil
		}
		if chunk := w.chunk; chunk.Text != "" || chunk.Reasoning != "" || chunk.ToolCalls != nil {
			if w.chunk = (Chunk{}); !yield(chunk, nil) {
				return nil
			}
		}
		start = time.Now()
		if err := sequence.Extend(ctx, engine.Decode, r.tokens[sequence.Len():], engine.Results{Last: 1, Logits: keep}); err != nil {
			return err
		}
		w.usage.Decode += time.Since(start)
	}
}

// writer makes a request's chunks from logits.
type writer struct {
	*request
	parser *reply.Parser
	odds   sample.Odds
	usage  Usage
	chunk  Chunk // what has not been yielded yet
	called bool
}

// next adds a token to the reply, and says why that ends it, if it does.
func (w *writer) next(logits []float32) (_ Finish, err error) {
	var top []int32
	if w.generation.LogProbs {
		if top, err = w.odds.Read(logits, w.generation.TopLogProbs); err != nil {
			return "", err
		}
	}
	token, err := w.choose(logits)
	if err != nil {
		return "", err
	}
	w.tokens = append(w.tokens, token)
	w.usage.ReplyTokens++
	if w.generation.LogProbs {
		w.chunk.LogProbs = append(w.chunk.LogProbs, w.logProb(token, top))
	}
	words := w.model.tokenizer.words
	if words.EndsGeneration(token) {
		return FinishStop, nil
	}
	if w.guide != nil {
		w.guide.Take(token)
	}
	parts := w.parser.Write(token, words.Piece(token))
	w.add(parts)
	switch {
	case parts.Stopped, w.guide != nil && w.guide.Done():
		return FinishStop, nil
	case w.usage.ReplyTokens == w.budget:
		return FinishLength, nil
	}
	return "", nil
}

func (w *writer) choose(logits []float32) (int32, error) {
	if w.guide == nil {
		return w.sampler.Next(logits, w.tokens, nil)
	}
	token, err := w.sampler.Next(logits, w.tokens, w.guide)
	if err != nil {
		return 0, cmp.Or(w.guide.Err(), err)
	}
	return token, nil
}

// incomplete reports whether a reply that ran out of tokens lacks part of a value or a call.
// A value that could end here counts too: 12 may have been the start of 125.
func (w *writer) incomplete() bool {
	return w.guide != nil && (!w.guide.MayEnd() || w.form.Answer != nil && !w.called)
}

func (w *writer) logProb(token int32, top []int32) LogProb {
	words := w.model.tokenizer.words
	chosen := LogProb{Token: token, Piece: string(words.Piece(token)), Value: w.odds.Of(token)}
	if w.form.Markers.Find(token) >= 0 {
		chosen.Piece = words.Name(token)
	}
	for _, other := range top {
		chosen.Top = append(chosen.Top, LogProb{Token: other, Piece: words.Name(other), Value: w.odds.Of(other)})
	}
	return chosen
}

func (w *writer) add(parts reply.Parts) {
	w.chunk.Text += parts.Text
	w.chunk.Reasoning += parts.Reasoning
	for _, call := range parts.Calls {
		w.chunk.ToolCalls = append(w.chunk.ToolCalls, ToolCall{ID: "call_" + rand.Text(), Name: call.Name, Arguments: call.Arguments})
		w.called = true
	}
	if parts.Thought {
		w.usage.ReasoningTokens = w.usage.ReplyTokens // nothing comes before the reasoning
	}
}

func (w *writer) last(finish Finish) Chunk {
	if finish == FinishLength {
		w.add(w.parser.Cut())
	} else {
		w.add(w.parser.Flush())
	}
	if finish == FinishStop && w.called {
		finish = FinishToolCalls
	}
	w.chunk.Finish, w.chunk.Usage = finish, w.usage
	return w.chunk
}
