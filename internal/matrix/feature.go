package matrix

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/samber/lo"
)

// maxParams keeps the search for a parameter by name cheap.
const maxParams = 64

func (l *loader) feature(name string, b *body) {
	f := l.m.Feature(name)
	// A plugin's block for a feature that the matrix knows is checked, then dropped.
	dropped := f != nil && l.kind == Plugin
	if f == nil || dropped {
		f = &Feature{Name: name, at: b.at}
	}
	if name == "all" || strings.Contains(name, ".") {
		l.fail(b.at, fmt.Sprintf("%q cannot name a feature", name), `Switches use "all" for every feature, and "." before a parameter.`)
	}
	b.get("summary", &f.Summary)
	f.Env = lo.Union(f.Env, b.variables("env"))
	f.DisableEnv = lo.Union(f.DisableEnv, b.variables("disable_env"))
	f.OffEnv = lo.Union(f.OffEnv, b.variables("off_env"))
	aliases, needs := b.names("aliases"), b.names("needs")
	for _, name := range b.names("bounds") {
		if !l.bounds.has(name.text) {
			l.missing("bounds", name, l.bounds.names)
		}
		f.Bounds = lo.Assign(f.Bounds, l.bounds.byName[name.text])
	}
	b.each("bounds", func(b *body) { f.Bounds = lo.Assign(f.Bounds, b.bounds()) })
	b.named("param", func(name string, b *body) { b.param(f, name) })
	var rules []*Rule
	b.named("rule", func(name string, b *body) { rules = append(rules, b.ownRule(f, name, false)) })
	f.Rules = append(rules, f.Rules...)
	if dropped {
		return
	}
	l.m.features.set(f.Name, f)
	l.needs[f] = append(l.needs[f], needs...)
	for _, alias := range aliases {
		if other := l.m.Feature(alias.text); other == nil {
			l.m.aliases[alias.text] = f
			f.Aliases = append(f.Aliases, alias.text)
		} else if other != f {
			l.fail(alias.at, fmt.Sprintf("Alias %q is taken", alias.text), "It names the feature at "+where(other.at)+".")
		}
	}
}

// namedBounds reads bounds that features share. Only a whole matrix has them: an overlay amends one feature's.
func (l *loader) namedBounds(name string, b *body) {
	l.bounds.set(name, b.bounds())
}

// bounds reads a block of them.
func (b *body) bounds() map[string]float64 {
	limits := map[string]float64{}
	for _, name := range []string{"max_kl_divergence", "min_top_token_agreement", "max_perplexity_change", "min_needles_found"} {
		if x := 0.0; b.get(name, &x) {
			limits[name] = x
		}
	}
	return limits
}

// writtenRule is a rule with the names in it that each feature gives a meaning of its own.
type writtenRule struct {
	*Rule
	params    []setting
	citations []word
}

type setting struct {
	key   word
	value hclsyntax.Expression
}

// rule reads one, which must say whether it is enabled unless that is implied.
func (b *body) rule(name string, implied bool) writtenRule {
	r := &Rule{Name: name, Enabled: implied, Range: where(b.at), Overlay: b.overlay, at: b.at, match: &cond{op: opAll}}
	if !implied {
		b.require("enabled", "true")
	}
	b.get("enabled", &r.Enabled)
	b.get("reason", &r.Reason)
	b.get("announce", &r.Announce)
	r.Status = Status(b.keyword("status", string(Verified), string(Reported), string(Untested), string(Regressed)))
	if r.Status == "" {
		r.Status = Untested
	}
	b.selector(r, "devices", "the device is", b.device)
	b.selector(r, "backends", "the back end is", func(w word) *cond { return &cond{op: opBackend, text: w.text} })
	b.selector(r, "models", "the model is", b.modelKind)
	r.match.kids = append(r.match.kids, b.clauses(b.expression("when"), "device", "model", "run")...)
	written := writtenRule{Rule: r}
	b.pairs("params", func(key word, e hclsyntax.Expression) { written.params = append(written.params, setting{key, e}) })
	r.Evidence, written.citations = b.ruleEvidence()
	return written
}

// ownRule reads a rule of one feature.
func (b *body) ownRule(f *Feature, name string, implied bool) *Rule {
	written := b.rule(name, implied)
	b.bind(f, written.Rule, written)
	return written.Rule
}

// bind gives r the parameters and the evidence that a written rule names, as f has them.
func (l *loader) bind(f *Feature, r *Rule, written writtenRule) {
	l.links = append(l.links, func() {
		for _, s := range written.params {
			l.setParam(f, r, s.key, s.value)
		}
		for _, name := range written.citations {
			if e, ok := l.cited(f.Name, name); ok {
				r.Evidence = append(slices.Clip(r.Evidence), e)
			}
		}
	})
}

// selector reads a list of names, of which one must fit, as a clause of a rule.
func (b *body) selector(r *Rule, argument, lead string, find func(word) *cond) {
	names := b.names(argument)
	if a := b.attributes[argument]; a == nil {
		return
	} else if len(items(a.Expr)) == 0 {
		b.fail(a.Expr.Range(), fmt.Sprintf("Empty list for %q", argument), "Name at least one, or remove the line to match all.")
	}
	clause := &cond{op: opAny, text: lead + " " + strings.Join(texts(names), " or ")}
	r.match.kids = append(r.match.kids, clause)
	b.links = append(b.links, func() {
		for _, name := range names {
			if c := find(name); c != nil {
				clause.kids = append(clause.kids, c)
			}
		}
	})
}

func (l *loader) device(name word) *cond {
	overlaid := l.m.classes.has(name.text) && name.at.Filename != l.m.sources[0].Name
	if name.text == Unknown || l.m.families.has(name.text) && !overlaid {
		return &cond{op: opFamily, text: name.text}
	}
	if !l.m.classes.has(name.text) {
		l.missing("family or device class", name, l.m.families.names, l.m.classes.names)
	}
	return l.m.classes.byName[name.text]
}

func (l *loader) modelKind(name word) *cond {
	if !l.m.modelTypes.has(name.text) {
		l.missing("model type", name, l.m.modelTypes.names)
	}
	return l.m.modelTypes.byName[name.text]
}

func (l *loader) setParam(f *Feature, r *Rule, key word, e hclsyntax.Expression) {
	p := f.Param(key.text)
	switch {
	case p == nil && f.at.Filename == r.at.Filename && r.Overlay > 0:
		// The feature was removed or misspelt, which is reported and stops nothing.
	case p == nil:
		l.missing("parameter", key, f.paramNames())
	default:
		if v := l.paramValue(p, e); v != nil {
			r.Params = lo.Assign(r.Params, map[string]any{p.Name: v})
		}
	}
}

// linkNeeds resolves what each feature needs, and refuses a circle.
func (l *loader) linkNeeds() {
	needed := map[*Feature][]*Feature{}
	waiting := map[*Feature]int{}
	var ready []*Feature
	for _, f := range l.m.features.values() {
		for _, name := range lo.UniqBy(l.needs[f], func(w word) string { return w.text }) {
			other := l.m.Feature(name.text)
			if other == nil {
				l.missing("feature", name, l.m.features.names)
				continue
			}
			f.Needs = append(f.Needs, other.Name)
			needed[other] = append(needed[other], f)
			waiting[f]++
		}
		if waiting[f] == 0 {
			ready = append(ready, f)
		}
	}
	for i := 0; i < len(ready); i++ {
		for _, f := range needed[ready[i]] {
			waiting[f]--
			if waiting[f] == 0 {
				delete(waiting, f)
				ready = append(ready, f)
			}
		}
	}
	if len(waiting) > 0 {
		stuck := slices.SortedFunc(maps.Keys(waiting), func(a, b *Feature) int { return strings.Compare(a.Name, b.Name) })
		names := lo.Map(stuck, func(f *Feature, _ int) string { return f.Name })
		l.fail(l.needs[stuck[0]][0].at, "Features need each other", "None of these could ever run: "+strings.Join(names, ", ")+".")
	}
}
