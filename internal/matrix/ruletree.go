package matrix

import (
	"cmp"
	"slices"
)

// ruleTree holds a list of rules by their boxes, so that a search looks only at those
// near its values. That keeps lint's work in step with the number of rules.
type ruleTree struct {
	box box
	// first and last are the least and the greatest place in the list that it holds.
	first, last int
	// outcome is that of all its rules, or mixed.
	outcome int
	// Each of its rules needs an unusual value of some variable in this range, unless that begins at 0.
	unusual [2]int
	// A leaf has a formula, and any other tree two halves.
	formula *formula
	halves  [2]*ruleTree
}

const (
	// mixed is the outcome of no rule.
	mixed = -1
	// maxCompared is the most rules that widestHolding chooses between.
	maxCompared = 32
)

// newRuleTree takes outcomes that are numbered from 0.
func (s *search) newRuleTree(rules []*formula, outcomes []int) *ruleTree {
	var leaves []*ruleTree
	for i, f := range rules {
		for _, b := range f.boxes() {
			leaf := &ruleTree{box: b, first: i, last: i, outcome: outcomes[i], formula: f}
			for _, span := range b {
				if usual := s.usual[span.variable]; usual < span.least || usual > span.most {
					leaf.unusual = [2]int{span.variable, span.variable}
				}
			}
			s.spend(1 + len(b))
			leaves = append(leaves, leaf)
		}
	}
	slices.SortStableFunc(leaves, func(a, b *ruleTree) int { return slices.CompareFunc(a.box, b.box, compareSpans) })
	return joinTrees(leaves)
}

func joinTrees(leaves []*ruleTree) *ruleTree {
	if len(leaves) == 1 {
		return leaves[0]
	}
	a, b := joinTrees(leaves[:len(leaves)/2]), joinTrees(leaves[len(leaves)/2:])
	t := &ruleTree{
		box: a.box.around(b.box), first: min(a.first, b.first), last: max(a.last, b.last), outcome: mixed,
		unusual: [2]int{min(a.unusual[0], b.unusual[0]), max(a.unusual[1], b.unusual[1])}, halves: [2]*ruleTree{a, b},
	}
	if a.outcome == b.outcome {
		t.outcome = a.outcome
	}
	return t
}

// avoids is the goal that no rule at the places from to to holds. It tells hit of each that did.
// It is met once the usual values would do for the variables that are still unset.
func (s *search) avoids(t *ruleTree, from, to int, hit func(place int)) goal {
	return func() (Truth, int) {
		found := s.widestHolding(t, from, to)
		if found == nil {
			return Yes, 0
		}
		if truth, variable := s.eval(found.formula, false); truth == Maybe {
			return Maybe, variable
		}
		s.blame(found.formula, Yes)
		hit(found.first)
		return No, 0
	}
}

// widestHolding picks, of the last few rules that hold, the one that should cut the search shortest:
// with the fewest variables still to choose, and then reaching back furthest in those chosen last.
func (s *search) widestHolding(t *ruleTree, from, to int) (best *ruleTree) {
	var least []int64
	for range maxCompared {
		found := s.lastHolding(t, from, to)
		if found == nil {
			break
		}
		cost := make([]int64, 1+len(s.chosen))
		for _, span := range found.box {
			if i := slices.Index(s.chosen, span.variable); i >= 0 {
				cost[len(s.chosen)-i] = span.least
			} else {
				cost[0]++
			}
			s.spend(len(s.chosen))
		}
		if best == nil || slices.Compare(cost, least) < 0 {
			best, least = found, cost
		}
		to = found.first - 1
	}
	return best
}

// lastHolding finds the last rule that holds if every unset variable has its usual value.
func (s *search) lastHolding(t *ruleTree, from, to int) *ruleTree {
	if !s.spend(1) || t.last < from || t.first > to {
		return nil
	}
	inRange := func(variable int) bool { return t.unusual[0] <= variable && variable <= t.unusual[1] }
	if s.outside(t.box, true) != nil || t.unusual[0] > 0 && s.spend(len(s.chosen)) && !slices.ContainsFunc(s.chosen, inRange) {
		return nil
	}
	if t.formula != nil {
		if truth, _ := s.eval(t.formula, true); truth == No {
			return nil
		}
		return t
	}
	a, b := t.halves[0], t.halves[1]
	if b.last > a.last {
		a, b = b, a
	}
	found := s.lastHolding(a, from, to)
	if found != nil {
		from = found.first + 1
	}
	return cmp.Or(s.lastHolding(b, from, to), found)
}

// fallsToAnother is the goal that the next rule to hold, after some place, has another outcome.
func (s *search) fallsToAnother(t *ruleTree, place, outcome int) goal {
	return func() (Truth, int) {
		found := s.firstUnlike(t, place+1, t.last, outcome)
		if found == nil {
			return No, 0
		}
		if truth, variable := s.eval(found.formula, false); truth == Maybe {
			return Maybe, variable
		}
		return s.avoids(t, place+1, found.first-1, func(int) {})()
	}
}

// firstUnlike finds the first rule of another outcome that may hold, and blames those before it for not holding.
func (s *search) firstUnlike(t *ruleTree, from, to, outcome int) *ruleTree {
	if !s.spend(1) || t.last < from || t.first > to || t.outcome == outcome {
		return nil
	}
	if missed := s.outside(t.box, false); missed != nil {
		if s.choices[missed.variable].value > missed.most {
			s.blameSince(missed.variable, missed.most+1)
		}
		return nil
	}
	if t.formula != nil {
		if truth, _ := s.meets(t.formula)(); truth == No {
			return nil
		}
		return t
	}
	a, b := t.halves[0], t.halves[1]
	if b.first < a.first {
		a, b = b, a
	}
	found := s.firstUnlike(a, from, to, outcome)
	if found != nil {
		to = found.first - 1
	}
	return cmp.Or(s.firstUnlike(b, from, to, outcome), found)
}

// outside returns a span of a box that the values so far lie outside, or nil.
func (s *search) outside(b box, assume bool) *span {
	s.spend(len(b))
	for i, span := range b {
		if value := s.value(span.variable, assume); value != unset && (value < span.least || value > span.most) {
			return &b[i]
		}
	}
	return nil
}
