package jacquard

import (
	"context"
	"iter"

	"github.com/jacquard/jacquard/internal/engine"
)

// Chat streams the assistant's next turn, prompted through the model's own chat template.
// An error is the last thing that the iterator yields, and breaking out of the loop ends the reply.
//
// Any number of goroutines may call it, and their replies share forward passes. What a prompt shares with
// another of its scope is read and stored once. A call waits while too many are under way: see [WithParallel].
func (m *Model) Chat(ctx context.Context, messages []Message, g Generation) iter.Seq2[Chunk, error] {
	return stream(ctx, m.engine.Borrow, func() (*request, error) { return m.chatRequest(ctx, messages, g) })
}

// Complete is [Model.Chat] for what follows a prompt, with no chat template.
func (m *Model) Complete(ctx context.Context, prompt string, g Generation) iter.Seq2[Chunk, error] {
	return stream(ctx, m.engine.Borrow, func() (*request, error) { return m.textRequest(ctx, prompt, g) })
}

// Forget drops what the calls of Chat and Complete with a [Generation.CacheScope] have cached. No later call reuses it.
func (m *Model) Forget(scope string) {
	m.engine.Forget(scope)
	if m.guessing.Draft != nil {
		m.guessing.Draft.Forget(scope)
	}
}

// Chat is [Model.Chat] on the session's own cache.
func (s *Session) Chat(ctx context.Context, messages []Message, g Generation) iter.Seq2[Chunk, error] {
	return stream(ctx, s.borrow, func() (*request, error) { return s.model.chatRequest(ctx, messages, g) })
}

// Complete is [Model.Complete] on the session's own cache.
func (s *Session) Complete(ctx context.Context, prompt string, g Generation) iter.Seq2[Chunk, error] {
	return stream(ctx, s.borrow, func() (*request, error) { return s.model.textRequest(ctx, prompt, g) })
}

// borrowFunc calls use with a sequence that holds only what the request may reuse.
type borrowFunc func(ctx context.Context, r engine.Request, use func(*engine.Sequence) error) error

// stream checks a request before it borrows anything, so that a bad one never waits.
func stream(ctx context.Context, borrow borrowFunc, prepare func() (*request, error)) iter.Seq2[Chunk, error] {
	reply := func(yield func(Chunk, error) bool) error {
		r, err := prepare()
		if err != nil {
			return err
		}
		g := r.generation
		wanted := engine.Request{Scope: g.CacheScope, Prompt: engine.Input{Tokens: r.tokens}, Private: g.NoCache, KeepPrompt: g.KeepPrompt}
		err = borrow(ctx, wanted, func(sequence *engine.Sequence) error {
			return r.run(ctx, sequence, wanted, yield)
		})
		r.model.health.note(ctx, err)
		return err
	}
	return func(yield func(Chunk, error) bool) {
		if err := reply(yield); err != nil {
			yield(Chunk{}, err)
		}
	}
}
