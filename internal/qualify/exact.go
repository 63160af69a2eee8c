package qualify

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/samber/lo"
)

// judge compares a feature and its needs with those needs alone, so that no other
// feature can hide it or be blamed for it.
func (s *subject) judge(ctx context.Context, r *Result) error {
	if !r.pending {
		return nil
	}
	if r.isSettings {
		return s.judgeSettings(ctx, r)
	}
	on := arm{s.withNeeds(r.Feature), r.Prefill, r.set}
	off := arm{lo.Without(on.features, r.Feature), r.Prefill, nil}
	run := s.traces
	if s.drafts(r.Feature) {
		run = s.traceReplies
	}
	traces, err := run(ctx, on, off)
	if err != nil {
		return err
	}
	with, without := traces[0], traces[1]
	r.peakOn, r.peakOff = with.peak, without.peak
	r.On = &Arm{with.features, s.calls(r.Feature, with.work[inDecode], without.work[inDecode]), s.calls(r.Feature, with.work[inPrefill], without.work[inPrefill])}
	r.Off = &Arm{without.features, without.work[inDecode].Kernels[r.Feature], without.work[inPrefill].Kernels[r.Feature]}
	switch difference := with.difference(without); {
	case without.failure != nil:
		r.conclude(NoVerdict, "what it needs fails: "+without.failure.Error())
	case with.failure != nil, r.Exact && difference != "":
		r.conclude(Wrong, difference)
	case r.On.DecodeCalls+r.On.PrefillCalls == 0:
		r.conclude(NotExercised, fmt.Sprintf("its kernels never ran, up to position %d", s.Depth))
	case r.Exact:
		r.Correct, r.Compared = true, len(with.rows)
	default:
		return s.judgeApproximate(ctx, r, on, off)
	}
	return nil
}

// judgeTogether runs the exact features that passed alone with one another, and with
// those that the plan has on, in each prefill mode that they act in.
func (s *subject) judgeTogether(ctx context.Context, report *Report, results []*Result) error {
	for _, mode := range []string{"fast", "exact"} {
		for {
			culprit, difference, err := s.findCulprit(ctx, results, report.excluded, mode)
			if err != nil {
				return err
			}
			if culprit == "" {
				break
			}
			note := fmt.Sprintf("with the other features, and %s prefill, %s", mode, difference)
			r, ok := lo.Find(results, func(r *Result) bool { return r.Feature == culprit })
			if ok {
				r.conclude(Wrong, note)
				continue
			}
			report.excluded = append(report.excluded, culprit)
			report.Warnings = append(report.Warnings, fmt.Sprintf("%s is on and is wrong: %s. Qualify it too.", culprit, note))
		}
	}
	return nil
}

// findCulprit returns the first feature with which the logits change, as the sound
// ones are turned on one after another, or "" if all together change none.
func (s *subject) findCulprit(ctx context.Context, results []*Result, excluded []string, mode string) (culprit, difference string, err error) {
	names := func(keep func(*Result) bool) []string {
		return lo.FilterMap(results, func(r *Result, _ int) (string, bool) { return r.Feature, keep(r) })
	}
	passed := names(func(r *Result) bool { return r.Correct && r.Exact })
	if !lo.SomeBy(passed, func(name string) bool {
		return s.specs[name].Phases&prefillPhase(mode) != 0 || mode == s.plan.Run.Prefill
	}) {
		return "", "", nil
	}
	// The plan's own come first, so that a newcomer is blamed for a clash.
	inPlan := lo.Filter(s.features, func(name string, _ int) bool { return lo.T2(s.plan.Active(name)).B })
	excluded = append(names((*Result).unsound), excluded...)
	sound := lo.Reject(append(inPlan, passed...), func(name string, _ int) bool { return lo.Some(s.withNeeds(name), excluded) })
	exact, approximate := lo.FilterReject(s.withNeeds(sound...), func(name string, _ int) bool { return s.specs[name].Exact })
	base := s.withNeeds(approximate...)
	exact = lo.Without(exact, base...)

	var set, baseSet []string
	for _, r := range results {
		if r.Correct {
			set = append(set, r.set...)
		}
		if r.Correct && !r.Exact {
			baseSet = append(baseSet, r.set...)
		}
	}
	differs := func(n int) string {
		if err != nil {
			return ""
		}
		var traces []*trace
		traces, err = s.traces(ctx, arm{slices.Concat(base, exact[:n]), mode, set}, arm{base, mode, baseSet})
		if err != nil || traces[1].failure != nil {
			return ""
		}
		return traces[0].difference(traces[1])
	}
	if len(exact) == 0 || differs(len(exact)) == "" {
		return "", "", err
	}
	i := sort.Search(len(exact)-1, func(i int) bool { return differs(i+1) != "" })
	difference = differs(i + 1)
	return exact[i], difference, err
}
