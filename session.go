package jacquard

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/jacquard/jacquard/internal/engine"
)

// Session is one timeline on a model, with its cache. Every call takes the whole
// prompt, and the session reuses what that shares with the one before. It serves
// one call at a time, and stays usable after a call fails or is cancelled.
type Session struct {
	model    *Model
	sequence *engine.Sequence
	busy     atomic.Bool
	cleanup  runtime.Cleanup
}

// NewSession returns an empty session.
func (m *Model) NewSession() (*Session, error) {
	sequence, err := m.engine.NewSequence()
	if err != nil {
		return nil, err
	}
	return m.session(sequence), nil
}

func (m *Model) session(sequence *engine.Sequence) *Session {
	s := &Session{model: m, sequence: sequence}
	// The cache is off the Go heap, so a forgotten session would hold it for as
	// long as the model lives. Closing waits for a turn, which a cleanup must not.
	s.cleanup = runtime.AddCleanup(s, func(forgotten *engine.Sequence) {
		go func() { _ = forgotten.Close() }()
	}, sequence)
	return s
}

// Fork returns a session that holds what this one does, and goes its own way from there. On the CPU
// the two share their memory until one writes to it, and on a GPU the cache is copied.
func (s *Session) Fork() (*Session, error) {
	if !s.busy.CompareAndSwap(false, true) {
		return nil, ErrBusy
	}
	defer s.busy.Store(false)
	sequence, err := s.sequence.Fork()
	if err != nil {
		return nil, err
	}
	return s.model.session(sequence), nil
}

// Evaluate runs tokens from position 0, and calls visit with the logits of each
// position from from on. The slice is valid only during that call. With no
// tokens, it empties the session. A lone new token is decoded, and more are read as a prompt.
func (s *Session) Evaluate(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error {
	if !s.busy.CompareAndSwap(false, true) {
		return ErrBusy
	}
	defer s.busy.Store(false)
	if visit == nil {
		from = len(tokens)
	}
	err := s.evaluate(ctx, tokens, max(0, min(from, len(tokens))), visit)
	if err != nil {
		s.model.health.note(ctx, err)
	}
	return err
}

func (s *Session) evaluate(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error {
	s.sequence.Enter("")
	if err := s.sequence.Reuse(ctx, tokens, from); err != nil {
		return err
	}
	rest, phase := tokens[s.sequence.Len():], engine.Prefill
	if len(rest) == 1 {
		phase = engine.Decode
	}
	return s.sequence.Extend(ctx, phase, rest, engine.Results{Last: len(tokens) - from, Logits: visit})
}

// borrow is [engine.Engine.Borrow] for the session's own sequence.
func (s *Session) borrow(_ context.Context, r engine.Request, use func(*engine.Sequence) error) error {
	if !s.busy.CompareAndSwap(false, true) {
		return ErrBusy
	}
	defer s.busy.Store(false)
	s.sequence.Enter(r.Scope)
	if r.Private {
		s.sequence.Forget()
		defer s.sequence.Forget()
	}
	return use(s.sequence)
}

// Close frees the session's cache.
func (s *Session) Close() error {
	s.cleanup.Stop()
	return s.sequence.Close()
}
