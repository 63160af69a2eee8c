package qualify

import (
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
)

// withNeeds lists built features with all that they need, each after its needs.
func (s *subject) withNeeds(names ...string) (all []string) {
	seen := map[string]bool{}
	var add func(name string)
	add = func(name string) {
		spec, built := s.specs[name]
		if !built || seen[name] {
			return
		}
		seen[name] = true
		for _, need := range slices.Concat(spec.Needs, lo.FromPtr(s.resolver.Matrix().Feature(name)).Needs) {
			add(need)
		}
		all = append(all, name)
	}
	for _, name := range names {
		add(name)
	}
	return all
}

// prefillFor is the mode that was asked for, unless one of the features would never act in it.
func (s *subject) prefillFor(names ...string) string {
	asked := s.plan.Run.Prefill
	for _, name := range names {
		if s.specs[name].Phases&(graph.Decode|prefillPhase(asked)) == 0 {
			return lo.Ternary(asked == "fast", "exact", "fast")
		}
	}
	return asked
}

func prefillPhase(mode string) graph.Phase {
	return lo.Ternary(mode == "exact", graph.ExactPrefill, graph.FastPrefill)
}

// groups gathers the correct features that need one another, or a third. Turning one
// of them off may take the others' work with it, so each one's gain alone would count
// that work again. A feature that needs an unsound one is not timed.
func (s *subject) groups(results []*Result) (groups [][]*Result) {
	for _, r := range results {
		if !r.Correct {
			continue
		}
		needs := s.withNeeds(r.Feature)
		bad, ok := lo.Find(results, func(o *Result) bool { return o.unsound() && slices.Contains(needs, o.Feature) })
		if ok {
			r.Note = "it needs " + bad.Feature + ", which has not been shown to be right"
			continue
		}
		joined, apart := lo.FilterReject(groups, func(group []*Result, _ int) bool {
			return lo.SomeBy(group, func(o *Result) bool { return lo.Some(needs, s.withNeeds(o.Feature)) })
		})
		groups = slices.Concat(apart, [][]*Result{append(lo.Flatten(joined), r)})
	}
	return groups
}

// unsound reports whether a feature ran, or tried to, and did not prove correct.
func (r *Result) unsound() bool { return !r.Correct && r.Verdict != NotExercised }

func noteOverlaps(results []*Result) {
	for _, r := range results {
		for _, other := range results {
			related := r == other || !r.Correct || !other.Correct ||
				slices.Contains(r.Off.Features, other.Feature) || slices.Contains(other.Off.Features, r.Feature)
			if !related && lo.Some(r.nodes, other.nodes) {
				r.Overlaps = append(r.Overlaps, other.Feature)
			}
		}
	}
}
