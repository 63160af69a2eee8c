package jacquard

import (
	"context"
	"errors"

	"github.com/jacquard/jacquard/internal/load"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// Tokenizer turns text into a model's tokens and back. It is safe for concurrent use.
type Tokenizer struct{ words *tokenizer.Tokenizer }

// OpenTokenizer reads only the tokenizer of a model, named as for [Open].
func OpenTokenizer(ctx context.Context, ref string, options ...Option) (*Tokenizer, error) {
	words, err := load.Tokenizer(ctx, ref, newConfig(options))
	if err != nil {
		return nil, err
	}
	return &Tokenizer{words}, nil
}

// Encode returns the tokens of text, and adds none. With special, the spelling
// of a control token, such as <|im_end|>, becomes that token.
func (t *Tokenizer) Encode(text string, special bool) []int32 { return t.words.Encode(text, special) }

// EncodePrompt returns the tokens that [Model.Complete] would read: with control tokens, and with
// a BOS if the model wants one. More than limit are a [*ContextError]. The time and the memory
// that it takes are in step with the limit, however long the text.
func (t *Tokenizer) EncodePrompt(ctx context.Context, text string, limit int) ([]int32, error) {
	tokens, err := t.words.EncodePrompt(ctx, text, limit)
	if long, ok := errors.AsType[*tokenizer.LimitError](err); ok {
		return nil, contextError(long, limit)
	}
	return tokens, err
}

func contextError(long *tokenizer.LimitError, limit int) error {
	return &ContextError{Tokens: long.Tokens, Context: limit, AtLeast: long.AtLeast}
}

// Decode returns the text of tokens.
func (t *Tokenizer) Decode(tokens []int32) string { return t.words.Decode(tokens) }

// BOS returns the beginning-of-text token, and whether the model wants prompts to start with it.
func (t *Tokenizer) BOS() (token int32, wanted bool) { return t.words.BOS() }
