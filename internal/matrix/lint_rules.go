package matrix

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/plugin"
)

// maxNamed is the most rules or devices that one finding names.
const maxNamed = 6

// reach is what lint learns of a written rule. A group's is judged by all of its features together.
type reach struct {
	rule *Rule
	// It matters if something would change without it.
	matches, decides, matters bool
	// shadows are earlier rules that decide where it matches.
	shadows []string
	// unproven and kernelless name where it decides without evidence, or without a kernel.
	unproven, kernelless []string
}

func (l *linter) reachOf(r *Rule) *reach {
	if l.reaches[r.match] == nil {
		l.reaches[r.match] = &reach{rule: r}
	}
	return l.reaches[r.match]
}

func note(list *[]string, name string) {
	if len(*list) < maxNamed && !slices.Contains(*list, name) {
		*list = append(*list, name)
	}
}

// rules tries a feature's rules in order. An overlay is meant to hide the rules
// behind it, so a rule is measured against those of its own file only.
func (l *linter) rules(f *Feature) {
	for _, rules := range lo.PartitionBy(f.Rules, func(r *Rule) int { return r.Overlay }) {
		// What holds when no rule does stands last.
		formulas := append(lo.Map(rules, func(r *Rule, _ int) *formula { return l.formula(r.match, true) }), always(true))
		tree, decides := l.newRuleTree(formulas, make([]int, len(formulas))), make([]bool, len(rules))
		for i, r := range rules {
			found := l.reachOf(r)
			matches := []goal{l.meets(formulas[i]), l.meets(l.possible)}
			first := slices.Concat(matches, []goal{l.avoids(tree, 0, i-1, func(place int) {
				note(&found.shadows, fmt.Sprintf("%q at %s", rules[place].Name, rules[place].Range))
			})})
			decides[i] = l.find(first...)
			found.decides = found.decides || decides[i]
			found.matches = found.matches || decides[i] || l.find(matches...)
			if decides[i] {
				l.kernels(f, r, first)
				l.proof(r, formulas[i], first)
			}
		}
		outcomes := numberOutcomes(f, rules, decides)
		tree = l.newRuleTree(formulas, outcomes)
		for i, r := range rules {
			if found := l.reachOf(r); decides[i] && !found.matters {
				found.matters = l.find(l.meets(formulas[i]), l.meets(l.possible),
					l.avoids(tree, 0, i-1, func(int) {}), l.fallsToAnother(tree, i, outcomes[i]))
			}
		}
	}
}

// numberOutcomes gives the same number to rules that say the same, and ends with that of having no rule.
func numberOutcomes(f *Feature, rules []*Rule, decides []bool) (outcomes []int) {
	numbers := map[string]int{}
	add := func(outcome string) {
		if _, ok := numbers[outcome]; !ok {
			numbers[outcome] = len(numbers)
		}
		outcomes = append(outcomes, numbers[outcome])
	}
	for i, r := range rules {
		if decides[i] {
			add(outcome(f, r))
		} else {
			// Of a rule and the one that it hides, only the second is reported.
			add("shadowed")
		}
	}
	if rules[0].Overlay > 0 {
		// An overlay that repeats the matrix keeps that decision when the matrix changes.
		add("the matrix's")
	} else {
		add(outcome(f, &Rule{Status: Untested, Enabled: f.standing}))
	}
	return outcomes
}

// outcome spells what a rule says. Evidence is part of that where a status rests
// on it, and in an overlay, which has no other place for it.
func outcome(f *Feature, r *Rule) string {
	params := lo.OmitBy(r.Params, func(name string, v any) bool { return v == f.Param(name).Default })
	var evidence []Evidence
	if r.Status != Untested || r.Overlay > 0 {
		evidence = r.Evidence
	}
	return fmt.Sprintln(r.Enabled, r.Status, r.Enabled && r.Announce, params, evidence)
}

// kernels notes the back ends on which a rule turns on a feature that has no kernel. The goals are that it decides.
func (l *linter) kernels(f *Feature, r *Rule, decides []goal) {
	kernels := l.specs[f].Kernels
	if !r.Enabled || len(kernels) == 0 {
		return
	}
	for _, api := range backendNames(l.registry) {
		if slices.ContainsFunc(kernels, func(k plugin.Kernel) bool { return k.Backend() == api }) {
			continue
		}
		if l.find(slices.Concat([]goal{l.meets(l.leaf(&cond{op: opBackend, text: api}))}, decides)...) && !l.exhausted() {
			note(&l.reachOf(r).kernelless, api)
		}
	}
}

// proof notes where a verified rule decides beyond its evidence.
func (l *linter) proof(r *Rule, matches *formula, decides []goal) {
	if r.Status != Verified {
		return
	}
	isQualified := slices.ContainsFunc(r.Evidence, qualified)
	for i, class := range l.classes {
		api := class.Device.API
		if !l.spend(len(r.Evidence)) || !l.mayHold(matches, i) || !isQualified && !passedElsewhere(r, class.Family) {
			continue
		}
		unproven := []*formula{equal(classVariable, int64(i))}
		for _, e := range r.Evidence {
			if covered := l.covered(e, r, class); covered != nil {
				unproven = append(unproven, l.formula(covered, false))
			}
		}
		place := class.Family + " on " + api
		if len(unproven) > 1 {
			place += " with other kinds of model"
			if class.Device.Vendor == CPU && len(l.m.instructionSets.names) > 0 {
				place += " or instruction set"
			}
		}
		if l.find(slices.Concat([]goal{l.meets(allOf(unproven...))}, decides)...) && !l.exhausted() {
			note(&l.reachOf(r).unproven, place)
		}
	}
}

// covered is where, within a class, a rule's evidence verifies it. It is nil for nowhere.
func (l *linter) covered(e Evidence, r *Rule, class deviceClass) *cond {
	if !qualified(e) || e.Backend != class.Device.API {
		return nil
	}
	all := &cond{op: opAll, kids: append(e.pins(), l.m.modelTypes.byName[e.ModelType])}
	switch {
	case e.Family == class.Family && (e.Arch != "" || !class.family.listsChips()):
	case e.Arch == class.Family: // a matrix that has the instruction set for a family
	// An overlay is for its owner's machines, so there an instruction set alone will do.
	case l.m.instructionSets.has(e.Family) && (e.Chip != "" || r.Overlay > 0):
		all.kids = append(all.kids, l.m.classes.byName[e.Family])
	default:
		return nil
	}
	return all
}

// judge spares a rule that changes a status, a status's evidence, parameters or an announcement, and an off rule
// that fills a hole. Evidence alone does not save an untested rule, except in an overlay, which may just hold it.
func (l *linter) judge(found *reach) {
	r := found.rule
	switch {
	case !found.matches:
		l.add("unreachable", r.at, fmt.Sprintf("Rule %q can never match", r.Name),
			"No device, back end, model and run meet all of its conditions at once.")
	case !found.decides:
		l.add("shadowed", r.at, fmt.Sprintf("Rule %q is shadowed", r.Name),
			fmt.Sprintf("Wherever it matches, an earlier rule has decided: %s. Move it up, or remove it.", strings.Join(found.shadows, ", ")))
	case !found.matters:
		l.add("redundant", r.at, fmt.Sprintf("Rule %q changes no decision", r.Name),
			"Without it, every case that it decides would have the same state, status and parameters. Remove it, and any record that only it cites.")
	}
	if len(found.kernelless) > 0 {
		l.add("kernel", r.at, fmt.Sprintf("Rule %q enables a feature that has no kernel for %s", r.Name, strings.Join(found.kernelless, ", ")),
			`It would resolve to off there. Write the kernel, or narrow the rule with "backends".`)
	}
	if len(found.unproven) > 0 {
		l.add("wider", r.at, fmt.Sprintf("Rule %q is wider than its evidence", r.Name),
			fmt.Sprintf(`It also calls verified: %s. Narrow it with "devices", "backends", "models" and "when".`, strings.Join(found.unproven, "; ")))
	}
}

// generation is a numbered family, with its typical device on each back end.
type generation struct {
	*family
	typical []*Facts
}

// allSeries lists the numbered families of each series in order.
func (l *linter) allSeries() (all [][]generation) {
	numbered := lo.Filter(l.m.families.values(), func(f *family, _ int) bool { return f.generation > 0 })
	for _, series := range lo.PartitionBy(numbered, func(f *family) [2]string { return [2]string{f.vendor, f.series} }) {
		slices.SortStableFunc(series, func(a, b *family) int { return cmp.Compare(a.generation, b.generation) })
		all = append(all, lo.Map(series, func(f *family, _ int) generation {
			g := generation{family: f}
			device, _ := l.m.Typical(f.name)
			for _, device.API = range lo.CoalesceSliceOrEmpty(l.m.backends(f.vendor, f), []string{""}) {
				if l.spend(factsSteps) {
					g.typical = append(g.typical, l.m.Facts(device, nil, nil))
				}
			}
			return g
		}))
	}
	return all
}

// holes finds a generation that a feature's rules skip, between two that they name.
func (l *linter) holes(f *Feature) {
	rules := lo.Filter(f.Rules, func(r *Rule, _ int) bool { return l.namesDevices(r) })
	for _, series := range l.series {
		naming := lo.Map(series, func(g generation, _ int) []*Rule { return l.naming(rules, g) })
		if l.exhausted() {
			return
		}
		last := -1
		for i, g := range series {
			if len(naming[i]) == 0 {
				continue
			}
			if last >= 0 && last < i-1 {
				skipped := lo.Map(series[last+1:i], func(g generation, _ int) string { return g.name })
				l.add("hole", f.at, fmt.Sprintf("Feature %q skips %s", f.Name, strings.Join(skipped, ", ")),
					fmt.Sprintf("Its rules name %s and %s, and nothing between. Add a rule for what is skipped, even one that says off.", series[last].name, g.name))
			}
			last = i
			// The rule that this finding asks for must not be another finding.
			r := naming[i][0]
			byAnother := func(rules []*Rule) bool { return len(rules) > 1 || len(rules) == 1 && rules[0] != r }
			if len(naming[i]) == 1 && slices.ContainsFunc(naming[:i], byAnother) && slices.ContainsFunc(naming[i+1:], byAnother) {
				l.reachOf(r).matters = true
			}
		}
	}
}

// namesDevices is false for a rule that is for every device, and so names no generation.
func (l *linter) namesDevices(r *Rule) bool {
	matches := l.formula(r.match, true)
	for class := range l.classes {
		if !l.mayHold(matches, class) {
			return true
		}
	}
	return false
}

// naming returns the first two rules that may hold for a generation.
func (l *linter) naming(rules []*Rule, g generation) (found []*Rule) {
	for _, r := range rules {
		if len(found) == 2 || !l.spend(len(g.typical)) {
			break
		}
		if slices.ContainsFunc(g.typical, func(facts *Facts) bool { return facts.Meet(r) != No }) {
			found = append(found, r)
		}
	}
	return found
}
