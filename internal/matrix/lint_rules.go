package matrix

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/plugin"
)

// reach is what lint learns of a rule by trying it in every device class.
type reach struct {
	matches, decides bool
	// shadows are the earlier rules that may match where it does.
	shadows []string
	// unproven and kernelless name where it decides without evidence, or without a kernel.
	unproven, kernelless []string
}

// rules tries a feature's rules in order. An overlay is meant to hide the rules
// behind it, so a rule is measured against those of its own file only.
func (l *linter) rules(f *Feature) {
	for _, rules := range lo.PartitionBy(f.Rules, func(r *Rule) int { return r.Overlay }) {
		reaches := make([]reach, len(rules))
		for _, w := range l.deviceClasses {
			var earlier []*Rule
			var avoid []*cond
			for i, r := range rules {
				l.steps--
				if l.steps <= 0 {
					return
				}
				if w.Meet(r) != No && w.possible(&l.steps, r.match) {
					l.try(w, f, r, &reaches[i], earlier, avoid)
					earlier, avoid = append(earlier, r), append(avoid, r.match)
				}
			}
		}
		for i, r := range rules {
			l.judge(r, reaches[i])
		}
	}
}

// maxNamed is the most rules or devices that one finding names.
const maxNamed = 6

func (l *linter) try(w deviceClass, f *Feature, r *Rule, found *reach, earlier []*Rule, avoid []*cond) {
	found.matches = true
	note := func(list *[]string, name string) {
		if len(*list) < maxNamed && !slices.Contains(*list, name) {
			*list = append(*list, name)
		}
	}
	api, kernels := w.Device.API, l.specs[f].Kernels
	_, unbuilt := l.registry.Backend(api)
	kernelless := unbuilt == nil && r.Enabled && len(kernels) > 0 &&
		!slices.ContainsFunc(kernels, func(k plugin.Kernel) bool { return k.Backend() == api })
	if found.decides && !kernelless && r.Status != Verified {
		return
	}
	if !w.possible(&l.steps, r.match, avoid...) {
		for _, other := range earlier {
			if len(found.shadows) == maxNamed || found.decides {
				break
			}
			if w.possible(&l.steps, &cond{op: opAll, kids: []*cond{r.match, other.match}}) {
				note(&found.shadows, fmt.Sprintf("%q at %s", other.Name, other.Range))
			}
		}
		return
	}
	found.decides = true
	if kernelless {
		note(&found.kernelless, api)
	}
	if r.Status == Verified && passedElsewhere(r, w.Family) {
		note(&found.unproven, w.Family+" on "+api)
	}
	if r.Status != Verified || !slices.ContainsFunc(r.Evidence, qualified) {
		return
	}
	proven := lo.FilterMap(r.Evidence, func(e Evidence, _ int) (*cond, bool) {
		return l.m.modelTypes.byName[e.ModelType], qualified(e) && e.Family == w.Family && e.Backend == api
	})
	if w.possible(&l.steps, r.match, slices.Concat(proven, avoid)...) {
		note(&found.unproven, fmt.Sprintf("%s on %s%s", w.Family, api, lo.Ternary(len(proven) > 0, " with other kinds of model", "")))
	}
}

func (l *linter) judge(r *Rule, found reach) {
	switch {
	case l.steps <= 0:
		return
	case !found.matches:
		l.add("unreachable", r.at, fmt.Sprintf("Rule %q can never match", r.Name),
			"No device, back end, model and run meet all of its conditions at once.")
	case !found.decides:
		l.add("shadowed", r.at, fmt.Sprintf("Rule %q is shadowed", r.Name),
			fmt.Sprintf("Wherever it matches, an earlier rule has decided: %s. Move it up, or remove it.", strings.Join(found.shadows, ", ")))
	}
	if len(found.kernelless) > 0 {
		l.add("kernel", r.at, fmt.Sprintf("Rule %q enables a feature that has no kernel for %s", r.Name, strings.Join(found.kernelless, ", ")),
			`It would resolve to off there. Write the kernel, or narrow the rule with "backends".`)
	}
	if len(found.unproven) > 0 {
		l.add("wider", r.at, fmt.Sprintf("Rule %q is wider than its evidence", r.Name),
			fmt.Sprintf(`It also calls verified: %s. Narrow it with "devices", "backends" and "models".`, strings.Join(found.unproven, "; ")))
	}
}

// holes finds a generation that a feature's rules skip, between two that they name.
func (l *linter) holes(f *Feature) {
	// A rule for every device names no generation.
	rules := lo.Filter(f.Rules, func(r *Rule, _ int) bool {
		return slices.ContainsFunc(l.deviceClasses, func(w deviceClass) bool { l.steps--; return l.steps > 0 && w.Meet(r) == No })
	})
	if len(rules) == 0 {
		return
	}
	numbered := lo.Filter(l.m.families.values(), func(f *family, _ int) bool { return f.generation > 0 })
	for _, series := range lo.PartitionBy(numbered, func(f *family) [2]string { return [2]string{f.vendor, f.series} }) {
		slices.SortStableFunc(series, func(a, b *family) int { return cmp.Compare(a.generation, b.generation) })
		var last *family
		var skipped []string
		for _, next := range series {
			l.steps -= factsSteps + len(rules)
			if l.steps <= 0 {
				return
			}
			if !l.mentions(rules, next) {
				skipped = append(skipped, next.name)
				continue
			}
			if last != nil && len(skipped) > 0 {
				l.add("hole", f.at, fmt.Sprintf("Feature %q skips %s", f.Name, strings.Join(skipped, ", ")),
					fmt.Sprintf("Its rules name %s and %s, and nothing between. Add a rule for what is skipped, even one that says off.", last.name, next.name))
			}
			last, skipped = next, nil
		}
	}
}

func (l *linter) mentions(rules []*Rule, f *family) bool {
	device, _ := l.m.Typical(f.name)
	return slices.ContainsFunc(lo.CoalesceSliceOrEmpty(l.m.backends(f.vendor, f), []string{""}), func(api string) bool {
		device.API = api
		facts := l.m.Facts(device, nil, nil)
		return slices.ContainsFunc(rules, func(r *Rule) bool { return facts.Meet(r) != No })
	})
}
