package qualify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/qualify/quality"
)

const (
	// scored is how many tokens past the depth are compared.
	scored = 256
	// needleDepth is the least at which a needle, its question and some filler fit for any tokenizer.
	needleDepth = 256
)

// Quality is how far an approximate feature moves a model's predictions.
type Quality struct {
	Tokens int `json:"tokens"`
	// KL is the mean over the tokens, in nats.
	KL           float64 `json:"kl_divergence"`
	TopAgreement float64 `json:"top_token_agreement"`
	// PerplexityChange is a share of the perplexity with the feature off.
	PerplexityChange float64 `json:"perplexity_change"`
	// NeedlesOff counts those found with the feature off, and NeedlesKept those of them found with it on.
	NeedlesOff  int `json:"needles_found_off"`
	NeedlesKept int `json:"needles_kept"`
	// Counters are the feature's own, over the scored tokens.
	Counters quality.Counts     `json:"counters,omitempty"`
	Bounds   map[string]float64 `json:"bounds"`
}

func (q *Quality) String() string {
	needles := lo.Ternary(q.NeedlesOff == 0, "no needle found either way", fmt.Sprintf("%d of %d needles kept", q.NeedlesKept, q.NeedlesOff))
	return fmt.Sprintf("KL %.2g, same top token %.1f%%, perplexity %s, %s", q.KL, 100*q.TopAgreement, Change(1+q.PerplexityChange), needles)
}

// breaches lists the bounds that are broken, and those that the matrix does not give.
func (q *Quality) breaches() (broken, missing []string) {
	for _, measure := range []struct {
		bound string
		value float64
	}{
		{"max_kl_divergence", q.KL},
		{"min_top_token_agreement", q.TopAgreement},
		{"max_perplexity_change", math.Abs(q.PerplexityChange)},
		{"min_needles_found", lo.Ternary(q.NeedlesOff == 0, 1, float64(q.NeedlesKept)/float64(q.NeedlesOff))},
	} {
		limit, given := q.Bounds[measure.bound]
		switch {
		case !given:
			missing = append(missing, measure.bound)
		case lo.Ternary(strings.HasPrefix(measure.bound, "max"), measure.value > limit, measure.value < limit):
			broken = append(broken, fmt.Sprintf("%s = %g", measure.bound, limit))
		}
	}
	return broken, missing
}

func (s *subject) judgeApproximate(ctx context.Context, r *Result, on, off arm) (err error) {
	if needed := s.Depth + scored + 1; s.unique < needed {
		return fmt.Errorf("%w; give a longer one with -f, or lower -d", &quality.ShortTextError{Tokens: s.unique, Needed: needed})
	}
	var models [2]*jacquard.Model
	for i, a := range []arm{on, off} {
		if models[i], err = jacquard.Open(ctx, s.path, s.options(a)...); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, models[i].Close()) }()
	}
	progress := func(task string) quality.Progress {
		return func(done, total int) { s.progress(task+" "+r.Feature, done, total) }
	}
	// A batch would never meet what acts in decode, and the other way round.
	diverge := lo.Ternary(r.On.DecodeCalls > 0, quality.Diverge, quality.DivergeInPrefill)
	d, err := diverge(ctx, models[0], models[1], [][]int32{s.tokens[:s.Depth+scored+1]}, s.Depth, progress("scoring"))
	switch skipped, counted := d.Plan.SkippedShare(); {
	case errors.Is(err, quality.ErrNotFinite):
		r.conclude(Wrong, err.Error())
		return nil
	case err != nil:
		return err
	case d.Identical || counted && skipped == 0:
		r.conclude(NotExercised, fmt.Sprintf("it ran, but approximated nothing at depth %d; try a greater -d", s.Depth))
		return nil
	}
	var found [2]quality.Retrieval
	search := quality.Search{Lengths: []int{max(s.Depth, needleDepth)}, Depths: []int{0, 25, 50, 75, 100}}
	for i, model := range models {
		found[i], err = quality.Retrieve(ctx, model, search, progress([]string{"finding needles with", "finding needles without"}[i]))
		if err != nil {
			return err
		}
	}
	r.Compared, r.Quality = d.Tokens, &Quality{
		Tokens: d.Tokens, KL: d.KL.Mean, TopAgreement: d.TopAgreement, PerplexityChange: d.Plan.Perplexity/d.Baseline.Perplexity - 1,
		NeedlesOff: found[1].Found, NeedlesKept: found[1].Found - len(found[0].Misses(found[1])),
		Counters: d.Plan.Counters, Bounds: lo.FromPtr(s.resolver.Matrix().Feature(r.Feature)).Bounds,
	}
	switch broken, missing := r.Quality.breaches(); {
	case len(broken) > 0:
		r.conclude(Wrong, "it breaks "+strings.Join(broken, ", "))
	case len(missing) > 0:
		r.conclude(Inconclusive, "its bounds block in the matrix lacks "+strings.Join(missing, ", "))
	default:
		r.Correct = true
	}
	return nil
}
