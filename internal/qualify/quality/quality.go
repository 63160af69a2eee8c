// Package quality measures what a model's settings cost in accuracy: perplexity,
// divergence from a baseline, and the retrieval of a needle from a haystack.
//
// Many features act in decode steps alone, where a batch would never meet them.
// So the comparisons feed what they judge one token at a time, and report what
// ran meanwhile.
package quality

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard"
)

// ErrNotFinite means that a model's logits gave no finite score.
var ErrNotFinite = errors.New("not a finite number")

// Progress is told how much of a measure is done.
type Progress func(done, total int)

func (p Progress) report(done, total int) {
	if p != nil {
		p(done, total)
	}
}

// Activity is how a model was set up, and what it did for the tokens that were judged.
type Activity struct {
	// Features are those that were on.
	Features    []string `json:"features"`
	CacheTypeK  string   `json:"cache_type_k"`
	CacheTypeV  string   `json:"cache_type_v"`
	KernelCalls Counts   `json:"kernel_calls"`
	Counters    Counts   `json:"counters"`
	// Folded are the features that a table only counts: they are idle, and nobody asked about them.
	Folded []string `json:"-"`
}

// Counts holds a number for each name.
type Counts map[string]int64

func (c Counts) add(sign int64, other Counts) {
	for name, n := range other {
		c[name] += sign * n
	}
}

// SkippedShare is the share of value rows that attention left out, if any were counted.
func (a Activity) SkippedShare() (share float64, counted bool) {
	seen := a.Counters["v_rows_seen"]
	return float64(a.Counters["v_rows_skipped"]) / float64(max(1, seen)), seen > 0
}

// evaluator is a [jacquard.Session].
type evaluator interface {
	Prefill(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error
	Decode(ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error
}

// phase is one of an evaluator's methods.
type phase func(e evaluator, ctx context.Context, tokens []int32, from int, visit func(position int, logits []float32)) error

// arm is a session whose activity is being recorded. A model's counts cover all
// its sessions, so no other may run meanwhile.
type arm struct {
	evaluator
	model    *jacquard.Model
	activity Activity
}

// withArm lends a new session of a model for the length of a call.
func withArm(model *jacquard.Model, use func(*arm) error) error {
	session, err := model.NewSession()
	if err != nil {
		return err
	}
	settings := model.Settings()
	a := &arm{session, model, Activity{
		Features: []string{}, CacheTypeK: settings.CacheTypeK, CacheTypeV: settings.CacheTypeV,
		KernelCalls: Counts{}, Counters: Counts{},
	}}
	for _, d := range model.Plan().Decisions {
		if _, on := model.Plan().Active(d.Feature); on {
			a.activity.Features = append(a.activity.Features, d.Feature)
		}
		if d.Idle && !model.Plan().Mentions(d.Feature) {
			a.activity.Folded = append(a.activity.Folded, d.Feature)
		}
	}
	return errors.Join(use(a), session.Close())
}

// record adds what the model does during work to the arm's activity.
func (a *arm) record(work func() error) error {
	tally := func(sign int64) {
		a.activity.KernelCalls.add(sign, a.model.KernelCalls())
		a.activity.Counters.add(sign, a.model.Counters())
	}
	tally(-1)
	defer tally(+1)
	return work()
}

// restart prefills tokens into an emptied session, so that a prefix shared with
// what it held moves no step boundary.
func (a *arm) restart(ctx context.Context, tokens []int32) error {
	if err := a.Prefill(ctx, nil, 0, nil); err != nil {
		return err
	}
	return a.Prefill(ctx, tokens, 0, nil)
}

// feed gives the session the tokens after the first held, in a phase.
func (a *arm) feed(ctx context.Context, read phase, tokens []int32, held int, visit func(position int, logits []float32)) error {
	return a.record(func() error { return read(a, ctx, tokens, held, visit) })
}

// ShortTextError reports a text with too few tokens for a measure.
type ShortTextError struct{ Tokens, Needed int }

func (e *ShortTextError) Error() string {
	return fmt.Sprintf("the text has %d tokens, but %d are needed", e.Tokens, e.Needed)
}

// Chunks tokenises text into whole chunks of a size, at most limit of them if that
// is positive. If the model wants a beginning-of-text token, it takes the place of
// each one's first.
func Chunks(words *jacquard.Tokenizer, text string, size, limit int) ([][]int32, error) {
	if size < 1 {
		return nil, fmt.Errorf("a chunk cannot have %d tokens", size)
	}
	start := opening(words)
	tokens := slices.Concat(start, words.Encode(text, false))
	if len(tokens) < size {
		return nil, &ShortTextError{len(tokens), size}
	}
	chunks := slices.Collect(slices.Chunk(tokens[:len(tokens)/size*size], size))
	if limit > 0 {
		chunks = chunks[:min(limit, len(chunks))]
	}
	for _, chunk := range chunks {
		copy(chunk, start)
	}
	return chunks, nil
}

// opening is what the model wants before any text.
func opening(words *jacquard.Tokenizer) []int32 {
	if bos, wanted := words.BOS(); wanted {
		return []int32{bos}
	}
	return nil
}
