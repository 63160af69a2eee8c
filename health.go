package jacquard

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/jacquard/jacquard/internal/engine"
)

// Health returns why the model can make no replies, as when its device is lost or its file was cut short, or else nil.
//
// It costs nothing while all is well. After a call has failed or the file has changed, it tries a few tokens, so
// one bad request does not condemn the model, and a model that recovers is seen to. If the context ends before
// the trial does, it returns what the last one found.
func (m *Model) Health(ctx context.Context) error {
	select {
	case <-m.engine.Done():
		return ErrClosed
	default:
	}
	h := &m.health
	if h.inDoubt(m.intact()) {
		select {
		case <-h.trials.DoChan("", func() (any, error) { h.record(m.trial(context.WithoutCancel(ctx))); return nil, nil }):
		case <-ctx.Done():
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fault
}

// trial reads a prompt and decodes a token, in a cache like any reply's.
func (m *Model) trial(ctx context.Context) error {
	tokens := slices.Repeat([]int32{int32(m.facts.Vocabulary / 2)}, min(3, m.run.Context))
	prompt := engine.Input{Tokens: tokens[:max(1, len(tokens)-1)]}
	return m.engine.Borrow(ctx, engine.Request{Prompt: prompt, Private: true}, func(sequence *engine.Sequence) error {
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

// health is what is known of whether a model works.
type health struct {
	trials singleflight.Group

	mu sync.Mutex
	// doubt says that something has gone wrong since the model last worked, and fault is what the last trial found.
	doubt bool
	fault error
	// changed says that the file was not intact at the last look.
	changed bool
}

// note hears how a call that ran on the model has ended.
func (h *health) note(ctx context.Context, err error) {
	switch {
	case err == nil, errors.Is(err, ErrIncomplete), errors.Is(err, ErrInvalid):
		h.record(nil)
	case ctx.Err() == nil && !errors.Is(err, ErrBusy):
		h.mu.Lock()
		defer h.mu.Unlock()
		h.doubt = true
	}
}

func (h *health) record(fault error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.doubt, h.fault = fault != nil, fault
}

// inDoubt takes a file that has changed for no more than a doubt, since the model may have its own copy of every weight.
func (h *health) inDoubt(intact bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !intact && !h.changed {
		h.doubt = true
	}
	h.changed = !intact
	return h.doubt
}
