package matrix

import (
	"slices"
)

const (
	// searchSteps bounds one lint, which can otherwise take exponential time.
	searchSteps = 30_000_000
	// What it costs, in steps, to evaluate a test and to classify a device.
	testSteps, factsSteps = 20, 2000
)

// search looks for values of a space's variables. It chooses one variable at a time. When
// a choice fails, it skips every further value for which the tests at fault would say the same.
type search struct {
	*space
	values []int64
	// next holds, for each chosen variable, the next value that is worth trying.
	next []int64
}

// A goal judges the values so far. With Maybe, it names the variable to choose next.
// With No, it has blamed all that its answer rests on.
type goal func() (Truth, int)

// find reports whether some values meet all of the goals. It also says so when the steps run out.
func (s *search) find(goals ...goal) bool {
	s.grow()
	for _, g := range goals {
		truth, variable := g()
		switch {
		case *s.steps <= 0:
			return true
		case truth == No:
			return false
		case truth == Maybe:
			return s.choose(variable, goals)
		}
	}
	return true
}

// grow makes room for the variables of the latest formulas.
func (s *search) grow() {
	for len(s.values) < len(s.variables) {
		s.values, s.next = append(s.values, unset), append(s.next, endless)
	}
}

// mayHold is false if a device class alone rules a formula out.
func (s *search) mayHold(f *formula, class int) bool {
	s.grow()
	s.values[classVariable] = int64(class)
	truth, _ := s.eval(f)
	s.values[classVariable] = unset
	return truth != No
}

func (s *search) choose(variable int, goals []goal) bool {
	defer func() { s.values[variable] = unset }()
	end := int64(endless)
	if variable == classVariable {
		end = int64(len(s.classes))
	}
	for value := int64(0); value < end; value = s.next[variable] {
		s.values[variable], s.next[variable] = value, endless
		if s.find(goals...) {
			return true
		}
	}
	return false
}

// meets is the goal that a formula holds.
func (s *search) meets(f *formula) goal {
	return func() (Truth, int) {
		truth, variable := s.eval(f)
		if truth == No {
			s.blame(f, No)
		}
		return truth, variable
	}
}

// eval also names, for Maybe, a variable that keeps the formula open.
func (s *search) eval(f *formula) (Truth, int) {
	if !s.spend(1) {
		return Yes, 0
	}
	if f.op == opTest {
		if s.values[f.variable] == unset {
			return Maybe, f.variable
		}
		holds, _ := f.at(s.values[f.variable])
		return truthOf(holds), 0
	}
	truth, open := truthOf(f.op == opAll), 0
	for _, kid := range f.kids {
		switch t, variable := s.eval(kid); {
		case t == truthOf(f.op == opAny):
			return t, 0
		case t == Maybe && truth != Maybe:
			truth, open = Maybe, variable
		}
	}
	return truth, open
}

// blame notes how far each variable can rise while a formula keeps the truth that it has.
func (s *search) blame(f *formula, truth Truth) {
	switch {
	case !s.spend(1):
	case f.op == opTest:
		_, until := f.at(s.values[f.variable])
		s.next[f.variable] = min(s.next[f.variable], until)
	case truth == truthOf(f.op == opAll):
		for _, kid := range f.kids {
			s.blame(kid, truth)
		}
	default:
		for _, kid := range f.kids {
			if t, _ := s.eval(kid); t == truth {
				s.blame(kid, truth)
				return
			}
		}
	}
}

// ruleTree holds a list of rules by their boxes, so that a search looks only at those
// near its values. That keeps lint's work in step with the number of rules.
type ruleTree struct {
	box box
	// first and last are the least and the greatest place in the list that it holds.
	first, last int
	// outcome is that of all its rules, or mixed.
	outcome int
	// A leaf has a formula, and any other tree two halves.
	formula *formula
	halves  [2]*ruleTree
}

// mixed is the outcome of no rule.
const mixed = -1

// newRuleTree numbers the outcomes from 0.
func newRuleTree(rules []*formula, outcomes []int) *ruleTree {
	leaves := make([]*ruleTree, len(rules))
	for i, f := range rules {
		leaves[i] = &ruleTree{box: f.box, first: i, last: i, outcome: outcomes[i], formula: f}
	}
	slices.SortStableFunc(leaves, func(a, b *ruleTree) int { return slices.CompareFunc(a.box, b.box, compareSpans) })
	return joinTrees(leaves)
}

func joinTrees(leaves []*ruleTree) *ruleTree {
	if len(leaves) == 1 {
		return leaves[0]
	}
	a, b := joinTrees(leaves[:len(leaves)/2]), joinTrees(leaves[len(leaves)/2:])
	t := &ruleTree{box: a.box.around(b.box), first: min(a.first, b.first), last: max(a.last, b.last), outcome: mixed, halves: [2]*ruleTree{a, b}}
	if a.outcome == b.outcome {
		t.outcome = a.outcome
	}
	return t
}

// query asks for a rule, among the places from to to, that may hold for the values so far.
type query struct {
	from, to int
	// unlike asks for the first whose outcome is not this one, and blames those before
	// it for not holding. Without it, the last is found.
	unlike *int

	found    *ruleTree
	truth    Truth
	variable int
}

func (s *search) ask(t *ruleTree, q *query) {
	if !s.spend(1) || t.last < q.from || t.first > q.to || q.unlike != nil && t.outcome == *q.unlike || s.outside(t.box, q.unlike != nil) {
		return
	}
	if t.formula == nil {
		a, b := t.halves[0], t.halves[1]
		if q.unlike != nil && b.first < a.first || q.unlike == nil && b.last > a.last {
			a, b = b, a
		}
		s.ask(a, q)
		s.ask(b, q)
		return
	}
	truth, variable := s.eval(t.formula)
	switch {
	case truth != No && q.unlike != nil:
		q.found, q.truth, q.variable, q.to = t, truth, variable, t.first-1
	case truth != No:
		q.found, q.truth, q.variable, q.from = t, truth, variable, t.first+1
	case q.unlike != nil:
		s.blame(t.formula, No)
	}
}

// outside reports whether the values so far lie outside a box.
func (s *search) outside(b box, blame bool) bool {
	s.spend(len(b))
	for _, span := range b {
		switch value := s.values[span.variable]; {
		case value == unset:
		case value > span.most:
			return true
		case value < span.least:
			if blame {
				s.next[span.variable] = min(s.next[span.variable], span.least)
			}
			return true
		}
	}
	return false
}

// avoids is the goal that no rule at the places from to to holds. It tells hit of each that did.
func (s *search) avoids(t *ruleTree, from, to int, hit func(place int)) goal {
	return func() (Truth, int) {
		q := query{from: from, to: to}
		s.ask(t, &q)
		switch {
		case q.found == nil:
			return Yes, 0
		case q.truth == Maybe:
			return Maybe, q.variable
		}
		s.blame(q.found.formula, Yes)
		hit(q.found.first)
		return No, 0
	}
}

// fallsToAnother is the goal that the next rule to hold, after some place, has another outcome.
func (s *search) fallsToAnother(t *ruleTree, place, outcome int) goal {
	return func() (Truth, int) {
		q := query{from: place + 1, to: t.last, unlike: &outcome}
		s.ask(t, &q)
		switch {
		case q.found == nil:
			return No, 0
		case q.truth == Maybe:
			return Maybe, q.variable
		}
		return s.avoids(t, place+1, q.found.first-1, func(int) {})()
	}
}
