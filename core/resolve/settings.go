package resolve

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/matrix"
)

// standingOf gives settings or guards a feature's form, so that their rules are tried, explained and compared as a feature's are.
func standingOf(blocks []*matrix.Feature, kind string) []*feature {
	return lo.Map(blocks, func(block *matrix.Feature, _ int) *feature {
		spec := plugin.Spec{Revision: 1}
		if kind == settingsBlock && block.Name != matrix.CacheSettings {
			spec.Exact, spec.Phases = true, graph.Decode|graph.ExactPrefill|graph.FastPrefill
		}
		return &feature{Feature: *block, spec: spec, kind: kind}
	})
}

// backendSettings names the block that a back end reads.
func backendSettings(api string) string {
	if api == matrix.CPU {
		return matrix.CPUSettings
	}
	return matrix.GPUSettings
}

// fillRun returns the run with what the caller left open chosen by the rules. Those see it as the caller gave it.
func (p *Plan) fillRun() *capabilities.Run {
	given := p.request.Run
	run := lo.FromPtr(given)
	facts := p.resolver.matrix.Facts(p.request.Device, p.request.Model, given)
	for _, f := range p.resolver.settings {
		if f.Name == matrix.CPUSettings || f.Name == matrix.GPUSettings {
			continue
		}
		v := p.decideStanding(f, facts, given)
		switch f.Name {
		case matrix.BatchSettings:
			fill(v, "tokens", &run.Batch)
		case matrix.CacheSettings:
			fill(v, "keys", &run.CacheTypeK)
			fill(v, "values", &run.CacheTypeV)
		case matrix.ThreadSettings:
			fill(v, "most", &run.Threads)
		}
		p.Settings = append(p.Settings, v.Decision)
	}
	if given == nil {
		return nil
	}
	if given.Threads == 0 {
		run.Threads = min(run.Threads, p.request.Cores)
	}
	// A model that embeds or ranks packs several texts into a step.
	if model := p.request.Model; run.Context > 0 && (model == nil || model.Purpose == capabilities.PurposeGenerate) {
		run.Batch = min(run.Batch, run.Context)
	}
	return &run
}

// fill sets a field of the run to a parameter, unless the caller has. Then the parameter shows what the caller named.
func fill[T comparable](v *verdict, param string, field *T) {
	if lo.IsEmpty(*field) {
		*field, _ = v.Params[param].(T)
		return
	}
	v.Params[param], v.origins[param] = *field, named
	if !slices.ContainsFunc(lo.Values(v.origins), func(origin string) bool { return origin != named }) {
		v.DecidedBy, v.Reason = ByOption, named
	}
}

const named = "the run's own option"

// decideRest decides the back end's settings and the guards, which see the whole run.
func (p *Plan) decideRest(facts *matrix.Facts) {
	for _, f := range p.resolver.settings {
		if f.Name == backendSettings(facts.Device.API) {
			p.Settings = append(p.Settings, p.decideStanding(f, facts, p.Run).Decision)
		}
	}
	for _, f := range p.resolver.guards {
		if v := p.decideStanding(f, facts, p.Run); v.cited != nil {
			p.Guards = append(p.Guards, v.Decision)
		}
	}
}

// decideStanding is decide for a block that is on unless a rule says otherwise, and that no switch turns off.
func (p *Plan) decideStanding(f *feature, facts *matrix.Facts, run *capabilities.Run) *verdict {
	v := &verdict{feature: f, run: run, ruling: f.rule(facts), overrides: p.switches.of[f], decided: true}
	p.verdicts[f] = v
	v.Decision = Decision{Feature: f.Name, Status: matrix.Untested, Env: append([]string{}, f.variables()...)}
	v.cited = v.ruling.rule
	v.set(new(true), ByDefault, "the default")
	if v.cited != nil {
		v.Rule, v.Range, v.Status, v.Stale = v.cited.Name, v.cited.Range, v.cited.Status, v.cited.Stale(f.spec.Revision)
		v.set(new(v.cited.Enabled), levelOf(v.cited), describe(v.cited))
	}
	v.Admitted = v.Enabled
	v.setParams()
	v.ruled = maps.Clone(v.Params)
	if len(v.ruling.open) > 0 {
		v.condition = v.ruling.alternatives(facts)
		v.Reason = v.condition + "; otherwise " + v.Reason
		if slices.ContainsFunc(v.ruling.open, func(r *matrix.Rule) bool { return r.Enabled != *v.Enabled }) {
			v.Enabled, v.Admitted = nil, nil
		}
	}
	if len(v.overrides) > 0 {
		texts := lo.Map(v.overrides, func(o override, _ int) string { return o.text })
		v.DecidedBy, v.Reason = v.overrides[0].level, v.Reason+"; "+strings.Join(texts, ", ")
	}
	return v
}

// BackendSettings returns the parameters of the settings block that the device's back end reads.
func (p *Plan) BackendSettings() plugin.Params {
	d, _ := lo.Find(p.Settings, func(d Decision) bool { return d.Feature == backendSettings(p.Device.API) })
	return maps.Clone(d.Params)
}

// Refusal says why the matrix's guards forbid the run, and what to do instead. It is nil if none does.
func (p *Plan) Refusal() error {
	var errs []error
	for _, f := range p.resolver.guards {
		v := p.verdicts[f]
		if lo.FromPtrOr(v.Enabled, true) {
			continue
		}
		why := strings.TrimSuffix(fmt.Sprintf("rule %s (%s) refuses this run: %s", v.Rule, v.Range, v.cited.Reason), ": ")
		parts := []string{why, f.Cure}
		if v.cited.Overlay == 0 {
			parts = append(parts, fmt.Sprintf(`If you have measured your own model, an overlay's rule in guard %q with "enabled = true" admits it`, f.Name))
		}
		errs = append(errs, errors.New(printable.Line(strings.Join(lo.Compact(parts), ". "))))
	}
	return errors.Join(errs...)
}
