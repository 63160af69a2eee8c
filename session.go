package jacquard

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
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
	if err := m.serves(capabilities.PurposeGenerate); err != nil {
		return nil, err
	}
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

// Fork returns a session that holds what this one does, and goes its own way from there.
// The two share their memory until one writes to it.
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

// Prefill reads tokens from position 0 as a prompt, and calls visit with the logits of each position from from on.
// The slice is valid only during that call, and visit may be nil. With no tokens, it empties the session.
func (s *Session) Prefill(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error {
	if visit == nil {
		from = len(tokens)
	}
	return s.read(ctx, tokens, from, visit, func(int) int { return 0 })
}

// Decode is [Session.Prefill], but reads the tokens from from on as a reply: each in a step of its own.
func (s *Session) Decode(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error {
	return s.read(ctx, tokens, from, visit, func(missing int) int { return min(missing, max(0, len(tokens)-from)) })
}

// Evaluate is [Session.Decode] if the session lacks just one of the tokens, and otherwise [Session.Prefill].
func (s *Session) Evaluate(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error {
	if visit == nil {
		from = len(tokens)
	}
	return s.read(ctx, tokens, from, visit, func(missing int) int {
		if missing == 1 {
			return 1
		}
		return 0
	})
}

// read makes the session hold tokens. Of those that it is missing, decoded says how many at the end are read as a reply.
func (s *Session) read(ctx context.Context, tokens []int32, from int, visit func(int, []float32), decoded func(missing int) int) (err error) {
	if !s.busy.CompareAndSwap(false, true) {
		return ErrBusy
	}
	defer s.busy.Store(false)
	defer func() {
		if err != nil {
			s.model.note(ctx, err)
		}
	}()
	from = max(0, min(from, len(tokens)))
	s.sequence.Enter("")
	if err := s.sequence.Reuse(ctx, engine.Input{Tokens: tokens}, from); err != nil {
		return err
	}
	extend := func(phase engine.Phase, end int) error {
		var want engine.Results
		if visit != nil {
			want = engine.Results{Last: max(0, end-from), Visit: visit}
		}
		return s.sequence.Extend(ctx, phase, engine.Input{Tokens: tokens[s.sequence.Len():end]}, want)
	}
	if err := extend(engine.Prefill, len(tokens)-decoded(len(tokens)-s.sequence.Len())); err != nil {
		return err
	}
	return extend(engine.Decode, len(tokens))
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

// Save writes the session's tokens and cache to a file, whole or not at all. It replaces no file but a saved session.
// The model's other calls pause meanwhile. A model's first Save or LoadSession
// reads all of its weights, to tell it from any other.
func (s *Session) Save(path string) error {
	if !s.busy.CompareAndSwap(false, true) {
		return ErrBusy
	}
	defer s.busy.Store(false)
	origin, err := s.model.origin()
	if err != nil {
		return err
	}
	if err := spareOthers(path); err != nil {
		return err
	}
	return atomicfile.WritePrivate(path, func(w io.Writer) error { return s.sequence.Save(w, origin) })
}

// spareOthers refuses a path that holds something other than a saved session, such as the model.
func spareOthers(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // there is nothing to lose, and writing says what else is wrong
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	start, err := io.ReadAll(io.LimitReader(file, int64(len(engine.SavedMagic))))
	if err == nil && string(start) != engine.SavedMagic {
		return fmt.Errorf("%s is not a saved session, so it is not replaced; name another file", path)
	}
	return err
}

// LoadSession returns the session that [Session.Save] wrote. One that was saved from another
// model, or under settings that change its cache, is refused with [ErrForeignSession].
func (m *Model) LoadSession(path string) (*Session, error) {
	if err := m.serves(capabilities.PurposeGenerate); err != nil {
		return nil, err
	}
	origin, err := m.origin()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	sequence, err := m.engine.Load(file, origin)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m.session(sequence), nil
}

// Close frees the session's cache.
func (s *Session) Close() error {
	s.cleanup.Stop()
	return s.sequence.Close()
}
