package load

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/engine"
)

// Health is what is known of whether a model works.
type Health struct {
	model  *Model
	trials singleflight.Group

	mu sync.Mutex
	// doubt says that something has gone wrong since the model last worked, and fault is what the last trial found.
	doubt bool
	fault error
	// changed says that the file was not intact at the last look.
	changed bool
}

// NewHealth starts with no doubt.
func NewHealth(model *Model) *Health { return &Health{model: model} }

// Check is the library's Model.Health, and is documented there.
func (h *Health) Check(ctx context.Context) error {
	select {
	case <-h.model.Engine.Done():
		return engine.ErrClosed
	default:
	}
	if h.inDoubt(h.model.Intact()) {
		select {
		case <-h.trials.DoChan("", func() (any, error) { h.record(h.tryTokens(context.WithoutCancel(ctx))); return nil, nil }):
		case <-ctx.Done():
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fault
}

// tryTokens reads a prompt and decodes a token, in a cache like any reply's.
func (h *Health) tryTokens(ctx context.Context) error {
	tokens := slices.Repeat([]int32{int32(h.model.Facts.Vocabulary / 2)}, min(3, h.model.Run.Context))
	if h.model.Facts.Purpose != capabilities.PurposeGenerate {
		rows, err := h.model.Engine.Summarise(ctx, []engine.Text{{Tokens: tokens}})
		return errors.Join(err, engine.CheckFinite(rows))
	}
	prompt := engine.Input{Tokens: tokens[:max(1, len(tokens)-1)]}
	return h.model.Engine.Borrow(ctx, engine.Request{Prompt: prompt, Private: true}, func(sequence *engine.Sequence) error {
		finite := true
		check := func(_ int, logits []float32) {
			finite = finite && !slices.ContainsFunc(logits, func(x float32) bool { return !(x <= math.MaxFloat32) })
		}
		if _, err := sequence.Prompt(ctx, prompt, check); err != nil {
			return err
		}
		err := sequence.Extend(ctx, engine.Decode, engine.Input{Tokens: tokens[sequence.Len():]}, engine.Results{Last: 1, Visit: check})
		if err != nil {
			return err
		}
		if !finite {
			return errors.New("the model's logits are not finite; jacquard doctor finds out why")
		}
		return nil
	})
}

// Note hears how a call that ran on the model has ended.
func (h *Health) Note(ctx context.Context, err error) {
	switch {
	case err == nil:
		h.record(nil)
	case ctx.Err() == nil:
		h.mu.Lock()
		defer h.mu.Unlock()
		h.doubt = true
	}
}

func (h *Health) record(fault error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.doubt, h.fault = fault != nil, fault
}

// inDoubt takes a file that has changed for no more than a doubt, since the model may have its own copy of every weight.
func (h *Health) inDoubt(intact bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !intact && !h.changed {
		h.doubt = true
	}
	h.changed = !intact
	return h.doubt
}
