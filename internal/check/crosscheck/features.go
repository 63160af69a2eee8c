package crosscheck

import (
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/plugin"
)

// Fault is a feature that breaks its promise.
type Fault struct {
	Feature string `json:"feature"`
	// With names the other features that must be on for the fault to show, beside those that it needs.
	With []string `json:"with,omitempty"`
	*Difference
}

// Reason says in a line what is wrong.
func (f Fault) Reason() string {
	if len(f.With) > 0 {
		return "together with " + strings.Join(f.With, " and ") + ", " + f.String()
	}
	return f.String()
}

// Result is what came of trying some features.
type Result struct {
	Faults []Fault
	// Sound lists the features that remain once the faulty ones, and those that need
	// them, are off. Tried has those of them that found something to do.
	Sound, Tried []string
	// FullSize marks a self-check for which the miniature would not do.
	FullSize bool
}

// Enabled lists the plan's features in the order of their rewrites, but each after those that it needs.
func (l *Lab) Enabled() []string {
	return l.WithNeeds(lo.FilterMap(l.Registry.Features(), func(f plugin.Feature, _ int) (string, bool) {
		name := f.Spec().Name
		_, on := l.Plan.Active(name)
		return name, on
	})...)
}

// Approximations lists the enabled approximate features that run kernels of their own in a subject. It touches no device.
func (l *Lab) Approximations(s *Subject) []string {
	all, err := l.wire(s, l.Device, l.Enabled())
	return lo.Filter(l.Enabled(), func(name string, _ int) bool {
		return !l.Spec(name).Exact && len(l.Spec(name).Kernels) > 0 && (err != nil || all.busy[name])
	})
}

// WithNeeds puts before each enabled feature those that it needs. The resolver has turned off any that need each other.
func (l *Lab) WithNeeds(features ...string) (all []string) {
	for _, name := range features {
		all = append(append(all, l.WithNeeds(l.Plan.Needs(name)...)...), name)
	}
	return lo.Uniq(all)
}

// Spec finds a feature's.
func (l *Lab) Spec(name string) plugin.Spec {
	if l.specs == nil {
		l.specs = lo.SliceToMap(l.Registry.Features(), func(f plugin.Feature) (string, plugin.Spec) { return f.Spec().Name, f.Spec() })
	}
	return l.specs[name]
}

// Try finds every faulty one among some features, which are in the order of Enabled.
// Exact ones are tried on the first subject. Approximate ones are tried on the
// second, which should be thin, since all the values of a step are held in memory.
func (l *Lab) Try(ctx context.Context, exact, approximate *Subject, features []string) (Result, error) {
	r := Result{Sound: features}
	for {
		t := &trial{Lab: l, exact: exact, approximate: approximate}
		fault, err := t.firstFault(ctx, r.Sound)
		r.Tried = t.tried
		if fault == nil || err != nil {
			return r, err
		}
		// The rest start again: the faulty one may have taken nodes that another now gets.
		r.Faults = append(r.Faults, *fault)
		r.Sound = lo.Reject(r.Sound, func(name string, _ int) bool { return slices.Contains(l.WithNeeds(name), fault.Feature) })
	}
}

// trial is one search for a fault.
type trial struct {
	*Lab
	exact, approximate *Subject
	steps              script
	// inexact has the approximate features that have something to do.
	inexact map[string]bool
	tried   []string
}

// firstFault adds the features in stages, and compares each stage with the one before.
// A stage is as many exact features, or approximate ones, as come in a row. So an
// exact feature is held to the bits of whatever approximations it is built on.
func (t *trial) firstFault(ctx context.Context, features []string) (*Fault, error) {
	all, err := t.wire(t.exact, t.Device, features)
	if err != nil {
		return t.blameRewrite(features, err)
	}
	t.steps, t.inexact = t.script(all.wirings), map[string]bool{}
	for _, name := range features {
		t.inexact[name] = all.busy[name] && !t.Spec(name).Exact
	}
	t.tried = lo.Filter(features, func(name string, _ int) bool { return all.busy[name] })
	stages := t.stages(features)
	if len(stages) == 0 || t.allPass(ctx, stages, all) {
		return nil, ctx.Err()
	}
	for _, s := range stages {
		if d := t.adding(ctx, s.base, s.added...); d != nil {
			return t.blame(ctx, s.base, s.added, d)
		}
	}
	return nil, ctx.Err()
}

type stage struct{ base, added []string }

// stages cuts the features wherever the busy ones turn from exact to approximate, or back.
func (t *trial) stages(features []string) (stages []stage) {
	from := 0
	for i, name := range t.tried {
		to := len(features)
		if i+1 < len(t.tried) {
			if t.inexact[name] == t.inexact[t.tried[i+1]] {
				continue
			}
			to = slices.Index(features, t.tried[i+1])
		}
		stages, from = append(stages, stage{features[:from], features[from:to]}), to
	}
	return stages
}

// allPass is the quick way through stages on one subject: it loads the weights once
// for them all. It reports false if they are on two, or if anything goes wrong.
func (t *trial) allPass(ctx context.Context, stages []stage, all *arm) (pass bool) {
	if t.exact != t.approximate {
		return false
	}
	defer func() { t.loaded = nil }()
	t.loaded = []*arm{all}
	for _, s := range stages {
		for _, features := range [][]string{s.base, slices.Concat(s.base, s.added)} {
			a, err := t.armFor(t.exact, side{t.Device, features})
			if err != nil {
				return false
			}
			t.loaded = lo.Union(t.loaded, []*arm{a})
		}
	}
	err := t.use(ctx, t.steps, t.loaded, func() error {
		pass = lo.EveryBy(stages, func(s stage) bool { return t.adding(ctx, s.base, s.added...) == nil })
		return nil
	})
	return pass && err == nil
}

func (t *trial) approximations(features []string) []string {
	return lo.Filter(features, func(name string, _ int) bool { return t.inexact[name] })
}

// subjectFor is the one that some added features are tried on.
func (t *trial) subjectFor(added []string) *Subject {
	return lo.Ternary(len(t.approximations(added)) > 0, t.approximate, t.exact)
}

// adding compares some features with the same and a few more.
func (t *trial) adding(ctx context.Context, base []string, added ...string) *Difference {
	var j judge = newSameBits(t.focus)
	if names := t.approximations(added); len(names) > 0 {
		j = newWithinTolerance(t.tolerance(names))
	}
	return t.compare(ctx, t.subjectFor(added), t.steps, side{t.Device, base}, side{t.Device, slices.Concat(base, added)}, j)
}

// tolerance is that of a node's own feature. Any other node gets the widest: it may
// read an Int8 value, which cannot be put right, or be a rewrite into plain operations.
func (t *trial) tolerance(features []string) func(kind string, positions int) float64 {
	specs := lo.Map(features, func(name string, _ int) plugin.Spec { return t.Spec(name) })
	params := lo.Map(features, func(name string, _ int) plugin.Params { return lo.T2(t.Plan.Active(name)).A })
	return func(kind string, positions int) (widest float64) {
		for i, spec := range specs {
			own := defaultTolerance
			if spec.Tolerance != nil {
				own = spec.Tolerance(params[i], positions)
			}
			widest = max(widest, own)
			if hasKernel(spec, kind) {
				return own
			}
		}
		return widest
	}
}

func hasKernel(spec plugin.Spec, kind string) bool {
	return slices.ContainsFunc(spec.Kernels, func(k plugin.Kernel) bool { return k.Op() == kind })
}
