// Package pattern turns the regular expressions of JSON Schema into automata over
// characters, which can be followed one character at a time and combined.
package pattern

import (
	"errors"
	"sort"
	"unicode"
)

// Budget is the steps of work that are left to one request, each some tens of nanoseconds or some bytes.
type Budget int

// ErrTooComplex says that a budget is spent.
var ErrTooComplex = errors.New("it is too complex to enforce; use fewer alternatives, simpler patterns or smaller minimums")

// Spend takes some steps from the budget.
func (b *Budget) Spend(steps int) error {
	*b -= Budget(steps)
	if *b < 0 {
		return ErrTooComplex
	}
	return nil
}

// Language is a set of strings, as a deterministic automaton that starts in state 0. It never changes.
type Language struct{ States []State }

// State has an edge for every character.
type State struct {
	Accepts bool
	Edges   []Edge
}

// Edge is for the characters above those of the edge before it, up to High.
type Edge struct {
	High rune
	To   int
}

func (s *State) add(high rune, to int) {
	if n := len(s.Edges); n > 0 && s.Edges[n-1].To == to {
		s.Edges[n-1].High = high
	} else {
		s.Edges = append(s.Edges, Edge{high, to})
	}
}

// Any returns the set of all strings.
func Any() *Language { return &Language{[]State{{true, []Edge{{unicode.MaxRune, 0}}}}} }

// Next returns the state that a character leads to.
func (l *Language) Next(state int, r rune) int {
	edges := l.States[state].Edges
	return edges[sort.Search(len(edges), func(i int) bool { return edges[i].High >= r })].To
}

// Has reports whether a string is in the set.
func (l *Language) Has(text string) bool {
	state := 0
	for _, r := range text {
		state = l.Next(state, r)
	}
	return l.States[state].Accepts
}

// Not returns the strings that l lacks.
func (l *Language) Not() *Language {
	not := &Language{}
	for _, s := range l.States {
		not.States = append(not.States, State{!s.Accepts, s.Edges})
	}
	return not
}

// And returns the strings that both sets have.
func (l *Language) And(other *Language, budget *Budget) (*Language, error) {
	both, pairs, numbers := &Language{}, [][2]int{{}}, map[[2]int]int{{}: 0}
	for i := 0; i < len(pairs); i++ {
		a, b := l.States[pairs[i][0]], other.States[pairs[i][1]]
		if err := budget.Spend(16 + 2*len(a.Edges) + 2*len(b.Edges)); err != nil {
			return nil, err
		}
		state := State{Accepts: a.Accepts && b.Accepts}
		for x, y := a.Edges, b.Edges; len(x) > 0; {
			pair, high := [2]int{x[0].To, y[0].To}, min(x[0].High, y[0].High)
			if _, known := numbers[pair]; !known {
				numbers[pair], pairs = len(pairs), append(pairs, pair)
			}
			state.add(high, numbers[pair])
			if x[0].High == high {
				x = x[1:]
			}
			if y[0].High == high {
				y = y[1:]
			}
		}
		both.States = append(both.States, state)
	}
	return both, nil
}
