package crosscheck

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/samber/lo"
)

// blame narrows down a difference that adding a stage to a base has made.
func (t *trial) blame(ctx context.Context, base, added []string, d *Difference) (*Fault, error) {
	t.narrowing, t.steps = true, d.steps
	defer func() { t.narrowing = false }()
	if err := t.checkReference(ctx, t.subjectFor(added), d, side{t.Device, base}); err != nil {
		return nil, err
	}
	// A run on a large model is slow, and the node's own feature is nearly always the one.
	name, ok := lo.Find(added, func(name string) bool { return hasKernel(t.Spec(name), d.kind) })
	if ok {
		if alone := t.adding(ctx, t.needsOf(name), name); alone != nil && t.needsAreSound(ctx, name, added) {
			return &Fault{Feature: name, Difference: alone}, ctx.Err()
		}
	}
	// The culprit is the first whose coming makes the stage differ.
	last := sort.Search(len(added)-1, func(i int) bool {
		found := t.adding(ctx, base, added[:i+1]...)
		d = cmp.Or(found, d)
		return found != nil
	})
	fault := &Fault{Feature: added[last], Difference: d}
	t.findContributors(ctx, fault, slices.Concat(base, added[:last]))
	return fault, ctx.Err()
}

// blameRewrite finds the first feature whose coming keeps the graphs from being built.
func (t *trial) blameRewrite(features []string, failure error) (*Fault, error) {
	count := sort.Search(len(features), func(count int) bool {
		_, err := t.wire(t.exact, t.Device, features[:count])
		failure = cmp.Or(err, failure)
		return err != nil
	})
	if count == 0 {
		return nil, failure
	}
	return &Fault{Feature: features[count-1], Difference: &Difference{Failure: firstLine(failure)}}, nil
}

func (t *trial) needsOf(name string) []string { return lo.Without(t.WithNeeds(name), name) }

// needsAreSound tries the part of a stage that a feature needs. If that is wrong,
// the feature differs from it by being right.
func (t *trial) needsAreSound(ctx context.Context, name string, added []string) bool {
	untried, tried := lo.FilterReject(t.needsOf(name), func(need string, _ int) bool { return slices.Contains(added, need) })
	return len(untried) == 0 || t.adding(ctx, tried, untried...) == nil
}

// findContributors finds the fewest of some earlier features with which a fault shows.
// Each round bisects for the last one that it takes.
func (t *trial) findContributors(ctx context.Context, fault *Fault, earlier []string) {
	needs := t.needsOf(fault.Feature)
	shows := func(others []string) bool {
		d := t.adding(ctx, t.WithNeeds(slices.Concat(needs, others, fault.With)...), fault.Feature)
		fault.Difference = cmp.Or(d, fault.Difference)
		return d != nil
	}
	for earlier = lo.Without(earlier, needs...); len(earlier) > 0 && !shows(nil); {
		last := sort.Search(len(earlier)-1, func(i int) bool { return shows(earlier[:i+1]) })
		fault.With, earlier = slices.Insert(fault.With, 0, earlier[last]), earlier[:last]
	}
}
