package jacquard

import (
	"context"
	"iter"

	"github.com/jacquard/jacquard/internal/engine"
)

// Chat streams the assistant's next turn, prompted through the model's own chat template.
// An error is the last thing that the iterator yields, and breaking out of the loop ends the reply.
//
// Any number of goroutines may call it, and their replies share forward passes. Each borrows
// the cache that holds most of its prompt, and waits while all are in use: see [WithParallel].
func (m *Model) Chat(ctx context.Context, messages []Message, g Generation) iter.Seq2[Chunk, error] {
	return stream(ctx, m.slots, func() (*request, error) { return m.chatRequest(ctx, messages, g) })
}

// Complete is [Model.Chat] for what follows a prompt, with no chat template.
func (m *Model) Complete(ctx context.Context, prompt string, g Generation) iter.Seq2[Chunk, error] {
	return stream(ctx, m.slots, func() (*request, error) { return m.textRequest(ctx, prompt, g) })
}

// Chat is [Model.Chat] on the session's own cache.
func (s *Session) Chat(ctx context.Context, messages []Message, g Generation) iter.Seq2[Chunk, error] {
	return stream(ctx, s, func() (*request, error) { return s.model.chatRequest(ctx, messages, g) })
}

// Complete is [Model.Complete] on the session's own cache.
func (s *Session) Complete(ctx context.Context, prompt string, g Generation) iter.Seq2[Chunk, error] {
	return stream(ctx, s, func() (*request, error) { return s.model.textRequest(ctx, prompt, g) })
}

// stream checks a request before it borrows anything, so that a bad one never waits.
func stream(ctx context.Context, from lender, prepare func() (*request, error)) iter.Seq2[Chunk, error] {
	reply := func(yield func(Chunk, error) bool) error {
		r, err := prepare()
		if err != nil {
			return err
		}
		err = borrow(ctx, from, r.tokens, r.generation, func(sequence *engine.Sequence) error {
			return r.run(ctx, sequence, yield)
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
