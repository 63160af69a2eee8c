package qualify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/engine/speculate"
	"github.com/jacquard/jacquard/internal/load"
	"github.com/jacquard/jacquard/internal/sys/host"
)

// checkedGuesses is how many each step checks while a drafter's exactness is judged, whether or not that pays.
const checkedGuesses = 9

func (s *subject) drafts(name string) bool {
	return slices.ContainsFunc(s.resolver.Registry().Features(), func(f plugin.Feature) bool {
		_, drafts := f.(plugin.Drafter)
		return drafts && f.Spec().Name == name
	})
}

// loadOptions is what the library makes of some options.
func loadOptions(options ...jacquard.Option) (o *load.Options, err error) {
	_, err = jacquard.NewResolver(append(slices.Clip(options), func(all *load.Options) { o = all })...)
	return o, err
}

// traceReplies is [subject.traces] for a drafter's arms.
func (s *subject) traceReplies(ctx context.Context, arms ...arm) (traces []*trace, err error) {
	for i, a := range arms {
		s.progress("checking replies", i, len(arms))
		options, err := loadOptions(s.options(a)...)
		if err != nil {
			return nil, err
		}
		options.Guesses = speculate.Limits{Least: checkedGuesses, Most: checkedGuesses}
		t, peak := &trace{features: a.features, work: map[phase]work{inDecode: newWork(), inPrefill: newWork()}}, host.WatchMemory(ctx)
		r, err := openReplier(ctx, s.path, options, s.tokens)
		if err != nil {
			return nil, err
		}
		for _, kind := range []phase{inCopying, inWriting} {
			err = errors.Join(err, r.reply(ctx, r.model.Speculator, kind, func() {}, func(position int, logits []float32) { t.add(kind, position, logits) }))
		}
		for feature, count := range r.model.Speculator.Counts() {
			t.work[inDecode].Kernels[feature] = count.Guesses
		}
		t.peak, t.failure, traces = peak(), errors.Join(t.failure, err), append(traces, t)
		if err := errors.Join(r.model.Close(), ctx.Err()); err != nil {
			return nil, err
		}
	}
	return traces, nil
}

// opening is the options that a timing process opens an arm's model with, as the library would.
type opening struct {
	Model, Quant, MatrixFile, Device string
	Overlays, Enable, Disable, Set   []string
	Pure, NoOverlays                 bool
	Run                              capabilities.Run
}

func (s *subject) opening(a arm) opening {
	o := new(load.Options)
	for _, apply := range s.options(a) {
		apply(o)
	}
	return opening{s.path, o.Quant, o.MatrixFile, o.Device, o.Overlays, o.Enable, o.Disable, o.Set, o.Pure, o.NoOverlays, o.Run}
}

func (p opening) apply(o load.Options) *load.Options {
	o.Quant, o.Pure, o.MatrixFile, o.Overlays, o.NoOverlays = p.Quant, p.Pure, p.MatrixFile, p.Overlays, p.NoOverlays
	o.Device, o.Enable, o.Disable, o.Set, o.Run = p.Device, p.Enable, p.Disable, p.Set, p.Run
	o.Placed, o.NoSelfCheck = true, true
	return &o
}

// replyTimer times replies. Arms share a model unless they differ in more than drafters that load nothing.
type replyTimer struct {
	*timer
	options  *load.Options
	repliers map[string]*replier
	guessing map[int]*speculate.Speculator
}

// timeReplies fills in the results of some shifts.
func (t *timer) timeReplies(ctx context.Context, options []jacquard.Option, shifts []int, results []shiftResult) (err error) {
	if len(shifts) == 0 {
		return nil
	}
	replies := &replyTimer{timer: t, repliers: map[string]*replier{}, guessing: map[int]*speculate.Speculator{}}
	replies.options, err = loadOptions(append(options, jacquard.WithProgress(func(jacquard.Progress) { t.alive("loading") }))...)
	for _, i := range shifts {
		if err == nil {
			results[i], err = replies.time(ctx, t.Shifts[i])
		}
	}
	for _, r := range replies.repliers {
		err = errors.Join(err, r.model.Close())
	}
	return err
}

func (t *replyTimer) time(ctx context.Context, s shift) (shiftResult, error) {
	var now time.Time
	turn := func(arm int) (float64, error) {
		t.alive("timing " + s.String())
		r, err := t.replier(ctx, arm)
		if err != nil {
			return 0, err
		}
		var began time.Time
		err = r.reply(ctx, t.guessing[arm], s.Phase, func() { began = t.clock(r.model.Engine) }, func(int, []float32) {})
		took := max(t.clock(r.model.Engine).Sub(began), time.Nanosecond)
		now = now.Add(took)
		return took.Seconds() / replyTokens, err
	}
	// The warm-up also shows each arm what steps cost.
	for _, i := range t.random.Perm(len(s.Arms)) {
		if _, err := turn(s.Arms[i]); err != nil {
			return shiftResult{}, fmt.Errorf("in %s: %w", s.Workload, err)
		}
	}
	return s.run(t.random, func() time.Time { return now }, turn)
}

func (t *replyTimer) replier(ctx context.Context, arm int) (*replier, error) {
	plan := t.Plans[arm]
	loaded := lo.OmitBy(plan.Features, func(name string, _ plugin.Params) bool {
		return slices.ContainsFunc(t.registry.Features(), func(f plugin.Feature) bool { return f.Spec().Name == name && loadsNothing(f) })
	})
	key := fmt.Sprint(loaded)
	if t.repliers[key] == nil {
		r, err := openReplier(ctx, t.Openings[arm].Model, t.Openings[arm].apply(*t.options), t.Tokens)
		if err != nil {
			return nil, err
		}
		t.repliers[key] = r
	}
	if t.guessing[arm] == nil {
		config := t.repliers[key].model.Speculator.Config
		config.Plan = plan
		t.guessing[arm] = speculate.New(config)
	}
	return t.repliers[key], nil
}

func loadsNothing(f plugin.Feature) bool {
	_, drafts := f.(plugin.Drafter)
	_, hasModel := f.(plugin.DraftModelUser)
	_, hasLayer := f.(plugin.PredictionUser)
	return drafts && !hasModel && !hasLayer && len(f.Spec().Kernels) == 0
}
