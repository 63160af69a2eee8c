package quality

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/check/logit"
)

// turnTokens is how many tokens an arm decodes before the other has its turn:
// enough to keep its threads and weights warm, with few logits to hold.
const turnTokens = 32

// Divergence compares a model's predictions with those of a baseline.
type Divergence struct {
	Tokens int `json:"tokens"`
	// KL is over the tokens' KL(baseline ‖ plan), in nats.
	KL Summary `json:"kl"`
	// TopAgreement is the share of tokens at which both find the same one likeliest.
	TopAgreement float64 `json:"top_token_agreement"`
	// PerplexityChange is the plan's perplexity less the baseline's, paired by token.
	PerplexityChange Interval `json:"perplexity_change"`
	// Identical says that every logit had the same bits in both.
	Identical bool      `json:"identical"`
	Plan      ScoredArm `json:"plan"`
	Baseline  ScoredArm `json:"baseline"`
}

// ScoredArm is one side of a [Divergence].
type ScoredArm struct {
	Perplexity float64 `json:"perplexity"`
	Activity
}

// Diverge prefills the first depth tokens of each chunk in both models, then feeds
// them the rest one at a time. A chunk's last token is only predicted.
func Diverge(ctx context.Context, plan, baseline *jacquard.Model, chunks [][]int32, depth int, progress Progress) (Divergence, error) {
	return (&comparison{progress: progress, phase: evaluator.Decode}).run(ctx, plan, baseline, chunks, depth)
}

// DivergeInPrefill is [Diverge] for what acts in prefill: it scores the logits of prefill steps.
func DivergeInPrefill(ctx context.Context, plan, baseline *jacquard.Model, chunks [][]int32, depth int, progress Progress) (Divergence, error) {
	return (&comparison{progress: progress, phase: evaluator.Prefill}).run(ctx, plan, baseline, chunks, depth)
}

func (c *comparison) run(ctx context.Context, plan, baseline *jacquard.Model, chunks [][]int32, depth int) (Divergence, error) {
	for _, chunk := range chunks {
		if depth < 0 || len(chunk) < depth+2 {
			return Divergence{}, fmt.Errorf("a chunk of %d tokens leaves none to score at depth %d", len(chunk), depth)
		}
		c.total += len(chunk) - depth - 1
	}
	switch {
	case c.total < 2:
		return Divergence{}, errors.New("an interval takes two scored tokens or more")
	case plan.Facts().Vocabulary != baseline.Facts().Vocabulary:
		return Divergence{}, errors.New("the two models have different vocabularies")
	}
	var result Divergence
	err := withArm(plan, func(planArm *arm) error {
		return withArm(baseline, func(baseArm *arm) (err error) {
			for _, chunk := range chunks {
				if err := c.compare(ctx, planArm, baseArm, chunk, depth); err != nil {
					return err
				}
			}
			result, err = c.result()
			result.Plan.Activity, result.Baseline.Activity = planArm.activity, baseArm.activity
			return err
		})
	})
	return result, err
}

// comparison holds what each scored token gave.
type comparison struct {
	progress Progress
	phase    phase
	total    int
	held     [turnTokens][]float32

	divergences, planSurprises, baseSurprises []float64
	agreed                                    int
	differed                                  bool
}

func (c *comparison) compare(ctx context.Context, plan, baseline *arm, chunk []int32, depth int) error {
	for _, a := range []*arm{plan, baseline} {
		c.progress.report(len(c.divergences), c.total)
		if err := a.restart(ctx, chunk[:depth]); err != nil {
			return err
		}
	}
	for start := depth; start < len(chunk)-1; start += turnTokens {
		c.progress.report(len(c.divergences), c.total)
		turn := chunk[:min(start+turnTokens, len(chunk)-1)]
		hold := func(at int, logits []float32) { c.held[at-start] = append(c.held[at-start][:0], logits...) }
		if err := baseline.feed(ctx, c.phase, turn, start, hold); err != nil {
			return err
		}
		score := func(at int, logits []float32) { c.add(logits, c.held[at-start], chunk[at+1]) }
		if err := plan.feed(ctx, c.phase, turn, start, score); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) add(planLogits, baseLogits []float32, next int32) {
	plan, baseline := logit.Predict(planLogits), logit.Predict(baseLogits)
	c.divergences = append(c.divergences, baseline.Divergence(plan))
	c.planSurprises = append(c.planSurprises, plan.Surprise(int(next)))
	c.baseSurprises = append(c.baseSurprises, baseline.Surprise(int(next)))
	if logit.Likeliest(planLogits) == logit.Likeliest(baseLogits) {
		c.agreed++
	}
	c.differed = c.differed || !slices.EqualFunc(planLogits, baseLogits, func(a, b float32) bool {
		return math.Float32bits(a) == math.Float32bits(b)
	})
}

func (c *comparison) result() (Divergence, error) {
	base := math.Exp(lo.Mean(c.baseSurprises))
	// The mean difference in surprise is the logarithm of the perplexities' ratio.
	ratio := MeanInterval(lo.Map(c.planSurprises, func(s float64, i int) float64 { return s - c.baseSurprises[i] }))
	d := Divergence{
		Tokens:           len(c.divergences),
		KL:               summarize(c.divergences),
		TopAgreement:     float64(c.agreed) / float64(len(c.divergences)),
		PerplexityChange: Interval{base * math.Expm1(ratio.Estimate), base * math.Expm1(ratio.Low), base * math.Expm1(ratio.High)},
		Identical:        !c.differed,
		Plan:             ScoredArm{Perplexity: math.Exp(lo.Mean(c.planSurprises))},
		Baseline:         ScoredArm{Perplexity: base},
	}
	switch {
	case !finite(base):
		return Divergence{}, fmt.Errorf("the baseline's perplexity is %w; the model's weights may be damaged, so fetch or convert it again", ErrNotFinite)
	case !finite(d.KL.Mean, d.Plan.Perplexity, d.PerplexityChange.High):
		return Divergence{}, fmt.Errorf("the divergence is %w, though the baseline is sound; a feature or a cache type breaks this model", ErrNotFinite)
	}
	return d, nil
}
