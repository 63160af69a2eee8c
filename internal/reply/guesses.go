package reply

// These let a drafter look ahead, and change nothing in the reply. Of their tokens, the first known are the writer's own.

// Left is how many more tokens the reply may have.
func (w *Writer) Left() int { return w.Budget - w.Count }

// Foresee is the token that would be drawn from another model's logits, and its lead over the runner-up.
func (w *Writer) Foresee(logits []float32, tokens []int32, known int) (token int32, lead float64, err error) {
	return w.Sampler.Foresee(logits, tokens, len(tokens)-known)
}

// Forced is [grammar.Guide.Forced].
func (w *Writer) Forced(tokens []int32, known int) (token int32, sure, ok bool) {
	if w.guide == nil {
		return 0, false, false
	}
	return w.guide.Forced(tokens[known:])
}

// Allows reports whether a token may follow, and the reply go on after it.
func (w *Writer) Allows(token int32, tokens []int32, known int) bool {
	return !w.words.EndsGeneration(token) && (w.guide == nil || w.guide.GoesOn(tokens[known:], token))
}
