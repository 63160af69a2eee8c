package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// ContextError reports more tokens than the context has room for.
type ContextError struct {
	Tokens, Context int
	// AtLeast means that Tokens is a lower bound.
	AtLeast bool
}

func (e *ContextError) Error() string {
	count := fmt.Sprint(e.Tokens)
	if e.AtLeast {
		count = "at least " + count
	}
	return fmt.Sprintf("the prompt has %s tokens but the context holds %d; shorten it, or raise the context size (-c)", count, e.Context)
}

// Sequence is one timeline of tokens with its caches. One goroutine uses it at
// a time, though any may close it.
type Sequence struct {
	engine *Engine
	wired  *Wiring
	// state is nil once closed. The engine's turn guards it.
	state plugin.Sequence
	// tokens are those whose keys and values the caches hold.
	tokens []int32
	// logits holds a copy of the last step's outputs, so that the caller reads
	// them while other sequences run.
	logits []float32
	// scope says whose tokens they are.
	scope string
	// stale says that the caches may hold more than tokens, until the next rewind.
	stale bool

	// From the queue's add until done has a value, the fields above and below belong to whoever has the turn.
	job     job
	outcome error
	done    chan error
	// due is when the queue expects it back, if it does, and tardy says that it last came later.
	due   time.Time
	tardy bool
}

// NewSequence allocates an empty sequence.
func (e *Engine) NewSequence() (*Sequence, error) {
	e.lock()
	defer e.unlock()
	if e.closed {
		return nil, ErrClosed
	}
	state, err := e.executor.NewSequence()
	if err != nil {
		return nil, err
	}
	s := &Sequence{engine: e, wired: e.wirings[0], state: state, tokens: make([]int32, 0, e.run.Context), done: make(chan error, 1)}
	e.sequences[s] = struct{}{}
	return s, nil
}

// Close frees the caches.
func (s *Sequence) Close() error {
	s.engine.lock()
	defer s.engine.unlock()
	return s.free()
}

func (s *Sequence) free() error {
	state := s.state
	if state == nil {
		return nil
	}
	s.state = nil
	delete(s.engine.sequences, s)
	return state.Close()
}

// Len is the number of tokens that the sequence holds.
func (s *Sequence) Len() int { return len(s.tokens) }

// Forget empties the sequence.
func (s *Sequence) Forget() { s.tokens, s.stale = s.tokens[:0], true }

// Enter gives the sequence to a scope, and forgets the tokens of any other.
func (s *Sequence) Enter(scope string) {
	if scope != s.scope {
		s.Forget()
		s.scope = scope
	}
}

// Shared is the length of the prefix that a scope's tokens have in common with it. Those
// of another scope are not even compared, so that the time taken tells nothing of them.
func (s *Sequence) Shared(scope string, tokens []int32) (n int) {
	if scope != s.scope {
		return 0
	}
	for n < min(len(tokens), len(s.tokens)) && tokens[n] == s.tokens[n] {
		n++
	}
	return n
}

// Evaluate makes the sequence hold exactly tokens, and calls visit with the
// logits of each position from from on. It reuses the prefix that it already
// holds, and returns that prefix's length. A lone new token is a decode step,
// and more are a prefill.
//
// After an error the sequence holds a shorter prefix, and is as usable as before.
func (s *Sequence) Evaluate(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) (reused int, err error) {
	e := s.engine
	if len(tokens) > e.run.Context {
		return 0, &ContextError{Tokens: len(tokens), Context: e.run.Context}
	}
	from = max(0, min(from, len(tokens)))
	reused = s.Shared(s.scope, tokens[:from])
	for i := reused; i < len(tokens); i++ {
		if id := tokens[i]; id < 0 || int(id) >= e.vocabulary {
			return 0, fmt.Errorf("token %d at position %d is outside the vocabulary of %d", id, i, e.vocabulary)
		}
	}
	// One that just goes on must not wait for a turn here, or it would miss the step that others share.
	if goesOn := reused == len(s.tokens) && reused < len(tokens) && !s.stale; !goesOn {
		if err := s.rewind(ctx, reused); err != nil {
			return 0, err
		}
	}
	reused = len(s.tokens)
	phase := s.wired.prefill
	if len(tokens)-reused == 1 {
		phase = graph.Decode
	}
	for start := reused; start < len(tokens); start = len(s.tokens) {
		first := max(start, from)
		end := min(len(tokens), start+s.wired.cut.tokens(start), first+maxOutputs)
		if err := s.step(job{ctx, phase, tokens[start:end], max(0, end-first)}); err != nil {
			s.stale = true
			return reused, err
		}
		for position := first; position < len(s.tokens); position++ {
			visit(position, s.logits[(position-first)*e.vocabulary:][:e.vocabulary])
		}
	}
	return reused, nil
}

func (s *Sequence) rewind(ctx context.Context, position int) error {
	select {
	case s.engine.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer s.engine.unlock()
	if s.state == nil {
		return ErrClosed
	}
	s.tokens, s.stale = s.tokens[:s.state.Rewind(position)], false
	return nil
}
