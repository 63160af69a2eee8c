package matrix

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/samber/lo"
)

const (
	// endless is above every value of every variable.
	endless = math.MaxInt64
	// unnamed is above every value that a test names.
	unnamed = endless - 1
	// unset is the value of a variable that a search has not chosen yet.
	unset = -1
	// maxBoxes is the most that one formula is bounded by.
	maxBoxes = 8
)

// formula is a condition as lint sees it: tests of whole-number variables, joined by all and any.
type formula struct {
	// op is opAll, opAny or opTest.
	op   op
	kids []*formula

	// A test has the truth atZero at 0, which turns over at each of the rising edges.
	variable int
	atZero   bool
	edges    []int64

	box box
	// parts holds the result of boxes, since many rules may share a class.
	parts []box
}

// box bounds where a formula can hold. It is in order of variable, and leaves out those that are free.
type box []span

type span struct {
	variable    int
	least, most int64
}

// at returns a test's truth for a value, and the least value since which it has not changed.
func (f *formula) at(value int64) (holds bool, since int64) {
	passed := sort.Search(len(f.edges), func(i int) bool { return f.edges[i] > value })
	if passed > 0 {
		since = f.edges[passed-1]
	}
	return f.atZero == (passed%2 == 0), since
}

func newTest(variable int, atZero bool, edges []int64) *formula {
	if len(edges) == 0 {
		return always(atZero)
	}
	s := span{variable, 0, endless}
	if !atZero {
		s.least = edges[0]
	}
	if atZero != (len(edges)%2 == 0) {
		s.most = edges[len(edges)-1] - 1
	}
	return &formula{op: opTest, variable: variable, atZero: atZero, edges: edges, box: box{s}}
}

// sampled makes a test whose truth can change only at some rising values, of which the first is 0.
func sampled(variable int, values []int64, holds func(int64) bool) *formula {
	atZero := holds(0)
	var edges []int64
	for _, v := range values[1:] {
		if was := atZero == (len(edges)%2 == 0); holds(v) != was {
			edges = append(edges, v)
		}
	}
	return newTest(variable, atZero, edges)
}

func always(holds bool) *formula {
	if holds {
		return allOf()
	}
	return anyOf()
}

func allOf(kids ...*formula) *formula {
	var spans box
	for _, kid := range kids {
		spans = append(spans, kid.box...)
	}
	slices.SortFunc(spans, compareSpans)
	f := &formula{op: opAll, kids: kids}
	for _, s := range spans {
		if last := len(f.box) - 1; last >= 0 && f.box[last].variable == s.variable {
			f.box[last] = span{s.variable, s.least, min(s.most, f.box[last].most)}
		} else {
			f.box = append(f.box, s)
		}
	}
	return f
}

func anyOf(kids ...*formula) *formula {
	f := &formula{op: opAny, kids: kids}
	for i, kid := range kids {
		if i == 0 {
			f.box = kid.box
		} else {
			f.box = f.box.around(kid.box)
		}
	}
	return f
}

// boxes bounds a formula more closely than its one box: where it has alternatives
// that test different variables, each of the first such has a box of its own.
func (f *formula) boxes() []box {
	if f.parts == nil {
		f.parts = f.split()
	}
	return f.parts
}

func (f *formula) split() (boxes []box) {
	for _, kid := range f.kids {
		switch {
		case f.op == opAny && len(f.box) == 0:
			boxes = append(boxes, kid.boxes()...)
		case f.op == opAll && boxes == nil && len(kid.box) == 0:
			if parts := kid.boxes(); len(parts) > 1 {
				boxes = lo.Map(parts, func(part box, _ int) box { return allOf(f, &formula{box: part}).box })
			}
		}
	}
	if len(boxes) == 0 || len(boxes) > maxBoxes {
		return []box{f.box}
	}
	return boxes
}

// around returns the least box that holds both.
func (b box) around(other box) (both box) {
	for len(b) > 0 && len(other) > 0 {
		switch s, t := b[0], other[0]; {
		case s.variable < t.variable:
			b = b[1:]
		case s.variable > t.variable:
			other = other[1:]
		default:
			both = append(both, span{s.variable, min(s.least, t.least), max(s.most, t.most)})
			b, other = b[1:], other[1:]
		}
	}
	return both
}

func compareSpans(a, b span) int {
	return cmp.Or(cmp.Compare(a.variable, b.variable), cmp.Compare(a.least, b.least), cmp.Compare(a.most, b.most))
}
