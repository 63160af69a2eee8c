package qualify

import (
	"context"
	"errors"
	"slices"

	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/engine/speculate"
	"github.com/jacquard/jacquard/internal/load"
	sampling "github.com/jacquard/jacquard/internal/reply/sample"
)

// A drafter acts only in a reply, so it is judged on two: its best case and its worst.
const (
	// inCopying repeats a passage of the prompt, and inWriting is what the model goes on to say.
	inCopying phase = "copying"
	inWriting phase = "writing"
	// A reply has replyTokens, after a prompt of replyDepth.
	replyTokens, replyDepth = 32, MinDepth
)

func (p phase) isReply() bool { return p == inCopying || p == inWriting }

// replier makes the same replies again and again on one model.
type replier struct {
	model    *load.Model
	sequence *engine.Sequence
	prompt   []int32
}

func openReplier(ctx context.Context, path string, options *load.Options, text []int32) (*replier, error) {
	model, err := load.Open(ctx, path, options)
	if err != nil {
		return nil, err
	}
	sequence, err := model.Engine.NewSequence()
	if err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return &replier{model, sequence, text[:replyDepth]}, nil
}

// reply calls begun once the prompt is read, and then visit with the logits of each step.
func (r *replier) reply(ctx context.Context, guessing *speculate.Speculator, kind phase, begun func(), visit func(position int, logits []float32)) error {
	settings := sampling.Settings{Temperature: 0.8, TopK: 40, Seed: 1}
	if kind == inCopying {
		settings.Temperature = 0
	}
	sampler, err := sampling.New(settings, r.model.Facts.Vocabulary)
	if err != nil {
		return err
	}
	var logits []float32
	request := engine.Request{Prompt: engine.Input{Tokens: r.prompt}}
	w := &plainWriter{sampler, slices.Clone(r.prompt)}
	decoder := guessing.Start(r.sequence, request, w)
	defer decoder.Close(ctx)
	if _, err := r.sequence.Prompt(ctx, request.Prompt, func(_ int, last []float32) { logits = last }); err != nil {
		return err
	}
	begun()
	for i := range replyTokens {
		token, err := sampler.Next(logits, w.tokens, nil)
		if err != nil {
			return err
		}
		if kind == inCopying {
			token = r.prompt[replyDepth/2+i]
		}
		w.tokens = append(w.tokens, token)
		if logits, err = decoder.Next(ctx, w.tokens); err != nil {
			return err
		}
		visit(len(w.tokens)-1, logits)
	}
	return nil
}

// plainWriter is a reply with no grammar and no end.
type plainWriter struct {
	sampler *sampling.Sampler
	tokens  []int32
}

func (w *plainWriter) Left() int { return replyDepth + replyTokens + 1 - len(w.tokens) }

func (w *plainWriter) Foresee(logits []float32, tokens []int32, known int) (int32, float64, error) {
	return w.sampler.Foresee(logits, tokens, len(tokens)-known)
}

func (*plainWriter) Forced([]int32, int) (token int32, sure, ok bool) { return 0, false, false }
func (*plainWriter) Allows(int32, []int32, int) bool                  { return true }
