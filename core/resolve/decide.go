package resolve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/matrix"
)

// verdict is a decision with what each level had to say.
type verdict struct {
	Decision
	feature *feature
	index   int
	decided bool
	// run is what the rules saw.
	run          *capabilities.Run
	requirements []Requirement
	ruling       ruling
	// cited is the rule that the decision names, or nil.
	cited *matrix.Rule
	// condition spells out the ruling if it is open.
	condition string
	overrides []override
	// winner is the strongest switch, or nil. A requirement may still refuse it.
	winner *override
	// origins says where each parameter's value came from.
	origins map[string]string
	// ruled is what settings would be if the run named none of them.
	ruled    plugin.Params
	warnings []string
}

// decide holds the order of precedence.
func (p *Plan) decide(f *feature, facts *matrix.Facts) *verdict {
	if v, seen := p.verdicts[f]; seen {
		return v
	}
	v := &verdict{feature: f, run: p.Run, ruling: f.rule(facts), overrides: p.switches.of[f]}
	p.verdicts[f] = v
	v.Decision = Decision{Feature: f.Name, Status: matrix.Untested, Env: append([]string{}, f.variables()...)}
	v.Admitted, v.cited = v.ruling.outcome()
	if v.cited != nil {
		v.Rule, v.Range, v.Status = v.cited.Name, v.cited.Range, v.cited.Status
		v.Stale = f.built && v.cited.Stale(f.spec.Revision)
	}
	if v.Admitted == nil {
		v.condition = v.ruling.condition(facts)
	}
	v.winner = strongest(v.overrides)
	v.setParams()
	v.takePortable(p.failed[f])
	v.requirements = p.requirements(f, facts, v.Params)
	unmet, blocked := lo.Find(v.requirements, func(r Requirement) bool { return r.Met == matrix.No })

	switch {
	case blocked:
		v.set(new(false), ByRequirement, "cannot run: "+unmet.Text)
	case p.failed[f] != nil && !failedInVariant(p.failed[f]):
		v.set(new(false), BySelfCheck, "it failed its self-check: "+p.failed[f].Error())
	case v.winner != nil:
		v.set(new(v.winner.on), v.winner.level, v.winner.text)
	case v.Admitted == nil:
		v.set(nil, levelOf(v.cited), v.condition)
	case p.outrun(v) != "":
		v.set(new(false), ByTrial, p.outrun(v))
	case v.cited != nil:
		v.set(new(v.cited.Enabled), levelOf(v.cited), describe(v.cited))
	case len(v.ruling.open) > 0:
		v.set(new(false), ByDefault, "no rule turns it on")
	default:
		v.set(new(false), ByDefault, "no rule matches")
	}
	open, ok := lo.Find(v.requirements, func(r Requirement) bool { return r.Met == matrix.Maybe })
	if ok && lo.FromPtr(v.Enabled) {
		v.set(nil, ByRequirement, open.Text)
	}
	switch run := p.Run; {
	case !lo.FromPtr(v.Enabled):
	case f.spec.Idle != "" && len(f.spec.Kernels) == 0:
		v.Idle, v.Reason = true, v.Reason+"; "+f.spec.Idle
	case run != nil && f.spec.Phases&phases(run.Prefill) == 0:
		v.Idle, v.Reason = true, fmt.Sprintf("%s; it acts only in %s", v.Reason, f.spec.Phases)
	}
	v.Reverse = v.reverse()
	if f.kind == backendBlock {
		v.Reverse = "--device " + lo.Ternary(lo.FromPtrOr(v.Enabled, true), matrix.CPU, matrix.DeviceName(facts.Device))
	}
	v.warn()
	v.decided = true
	return v
}

func (v *verdict) set(enabled *bool, by Level, reason string) {
	v.Enabled, v.DecidedBy, v.Reason = enabled, by, reason
}

// strongest picks among switches: an option before the environment, and off before on.
func strongest(overrides []override) (winner *override) {
	for i, o := range overrides {
		if o.votes && (winner == nil || o.level == winner.level && winner.on && !o.on) {
			winner = &overrides[i]
		}
	}
	return winner
}

func levelOf(r *matrix.Rule) Level { return lo.Ternary(r.Overlay > 0, ByOverlay, ByMatrix) }

func describe(r *matrix.Rule) string {
	return strings.TrimSuffix(fmt.Sprintf("rule %s: %s", r.Name, r.Reason), ": ")
}

func phases(prefill string) graph.Phase {
	return graph.Decode | lo.Ternary(prefill == "exact", graph.ExactPrefill, graph.FastPrefill)
}

// requirements answers "can it run?", which no switch can change.
func (p *Plan) requirements(f *feature, facts *matrix.Facts, params plugin.Params) (list []Requirement) {
	if f.kind == backendBlock {
		return p.admissionRequirements(f, facts.Device)
	}
	add := func(met bool, yes, no string, args ...any) bool {
		r := requirement(met, yes, no)
		r.Text = fmt.Sprintf(r.Text, args...)
		list = append(list, r)
		return met
	}
	api := facts.Device.API
	_, missing := p.resolver.registry.Backend(api)
	ok := add(f.built, "this build has %s", "this build lacks %s", f.Name)
	ok = add(missing == nil, "this build has the %s back end", "this build has no %s back end", api) && ok
	// A feature with no kernels at all rewrites into plain operations.
	if len(f.spec.Kernels) > 0 {
		has := slices.ContainsFunc(f.spec.Kernels, func(k plugin.Kernel) bool { return k.Backend() == api })
		ok = add(has, "it has a kernel for %s", "it has no kernel for %s", api) && ok
	}
	if ok && f.spec.Requires != nil && p.Run != nil {
		if err := f.spec.Requires(facts.Device, p.request.Model, *p.Run); err != nil {
			list = append(list, Requirement{err.Error(), matrix.No})
		} else {
			list = append(list, Requirement{"its own requirements are met", matrix.Yes})
		}
	}
	if ok && f.spec.Accepts != nil {
		if err := f.spec.Accepts(facts.Device, lo.Assign(f.spec.Params, params)); err != nil {
			list = append(list, Requirement{err.Error(), matrix.No})
		}
	}
	for _, name := range f.Needs {
		list = append(list, p.need(name, facts))
	}
	return list
}

func (p *Plan) need(name string, facts *matrix.Facts) Requirement {
	lead := "it needs " + name + ", which "
	other := p.resolver.byName[strings.ToLower(name)]
	if other == nil {
		return Requirement{lead + "this build lacks", matrix.No}
	}
	switch v := p.decide(other, facts); {
	case !v.decided:
		return Requirement{lead + "needs it in turn", matrix.No}
	case v.Enabled == nil:
		return Requirement{lead + "turns on the model", matrix.Maybe}
	case *v.Enabled:
		return Requirement{lead + "is on", matrix.Yes}
	}
	return Requirement{lead + "is off", matrix.No}
}

// setParams takes each value from an option, the environment, the rule or the default.
func (v *verdict) setParams() {
	v.Params, v.origins = plugin.Params{}, map[string]string{}
	for _, p := range v.feature.Params {
		value, origin := p.Default, "the default"
		if v.cited != nil {
			for _, name := range append([]string{p.Name}, p.Aliases...) {
				if ruled, err := p.Accept(v.cited.Params[name]); err == nil {
					value, origin = ruled, "rule "+v.cited.Name
				}
			}
		}
		if o := v.setting(p); o != nil {
			value, origin = o.value, o.text
		}
		v.Params[p.Name], v.origins[p.Name] = value, origin
	}
}

// setting returns the switch that gives a parameter its value, or nil. A neutral
// value that a stronger switch overruled would leave the feature on and doing nothing.
func (v *verdict) setting(p *matrix.Param) *override {
	for i, o := range v.overrides {
		if overruled := o.votes && !o.on && v.winner.on; o.param == p && !overruled {
			return &v.overrides[i]
		}
	}
	return nil
}

// reverse names the plainest switch that would turn the decision round.
func (v *verdict) reverse() string {
	f, on := v.feature, v.Enabled == nil || *v.Enabled
	off := lo.FilterMap(v.overrides, func(o override, _ int) (override, bool) { return o, o.votes && !o.on })
	engaging, engages := lo.Find(f.Params, func(p *matrix.Param) bool { return p.Engages && len(p.Env) > 0 })
	switch {
	case !on && (v.DecidedBy == ByRequirement || v.DecidedBy == BySelfCheck):
		return ""
	case on && v.winner != nil && v.winner.level == ByOption:
		return "--disable " + f.Name
	case on && engages:
		return fmt.Sprintf("%s=%v", engaging.Env[0], engaging.Neutral)
	case on && len(f.DisableEnv) > 0:
		return f.DisableEnv[0] + "=1"
	case on && len(f.Env) > 0:
		return f.Env[0] + "=0"
	case on:
		return disableEnv + "=" + f.Name
	case v.DecidedBy == ByOption:
		return "replace " + v.winner.text + " with --enable " + f.Name
	case len(off) == 1 && lo.FromPtr(v.Admitted):
		return "unset " + off[0].variable
	case len(off) > 0:
		return "--enable " + f.Name
	case len(f.Env) > 0:
		return f.Env[0] + "=1"
	case engages && v.Params[engaging.Name] != engaging.Neutral:
		return fmt.Sprintf("%s=%v", engaging.Env[0], v.Params[engaging.Name])
	}
	return enableEnv + "=" + f.Name
}

// switchOutcome says what became of a switch, and whether it had its way.
func (v *verdict) switchOutcome(o *override) (text string, honoured bool) {
	off := v.Enabled != nil && !*v.Enabled
	byCode := v.DecidedBy == ByRequirement || v.DecidedBy == BySelfCheck
	switch {
	case !o.votes && v.setting(o.param) != o:
		return fmt.Sprintf("overruled by %s", v.setting(o.param).text), false
	case !o.votes && off:
		return fmt.Sprintf("has no effect, since the feature is off (%s)", v.Reason), false
	case !o.votes:
		return "sets " + o.param.Name, true
	case o.on && off && byCode && o.blanket:
		return "leaves it out, as it does all that cannot run", true
	case o.on && off && byCode:
		return fmt.Sprintf("refused (%s)", v.Reason), false
	case o.on == off && o.level == v.winner.level:
		return fmt.Sprintf("overruled by %s, since off beats on", v.winner.text), false
	case o.on == off:
		return fmt.Sprintf("overruled by %s", v.winner.text), false
	case o == v.winner && !byCode:
		return "won", true
	}
	return "agrees", true
}

func (v *verdict) warn() {
	warnf := func(format string, args ...any) {
		v.warnings = append(v.warnings, v.Feature+": "+fmt.Sprintf(format, args...))
	}
	for i, o := range v.overrides {
		if outcome, honoured := v.switchOutcome(&v.overrides[i]); !honoured {
			warnf("%s %s%s", o.text, lo.Ternary(strings.HasPrefix(outcome, "has "), "", "is "), outcome)
		}
	}
	for _, r := range v.ruling.stale {
		warnf("rule %s at %s is ignored: its evidence is not for revision %d, and the matrix records a regression here",
			r.Name, r.Range, v.feature.spec.Revision)
	}
	switch byRule := v.DecidedBy == ByMatrix || v.DecidedBy == ByOverlay; {
	case v.DecidedBy == BySelfCheck:
		warnf("off, since %s", v.Reason)
	case byRule && lo.FromPtr(v.Enabled) && v.cited.Announce:
		warnf("turned on by %s%s; %s turns it off", v.Reason,
			lo.Ternary(v.feature.spec.Exact, "", " (it is approximate, so the output changes)"), v.Reverse)
	}
}

func requirement(met bool, yes, no string) Requirement {
	if met {
		return Requirement{yes, matrix.Yes}
	}
	return Requirement{no, matrix.No}
}
