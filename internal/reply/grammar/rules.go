package grammar

import (
	"slices"
	"sort"
	"strings"
)

// Literal is one text.
type Literal string

func (l Literal) progress() progress {
	if l == "" {
		return whole
	}
	return unfinished
}

func (l Literal) step(b byte, rest *stack, out *State) {
	switch {
	case l == "" || l[0] != b:
	case len(l) == 1:
		out.add(rest)
	default:
		out.add(push(l[1:], rest))
	}
}

// Sequence is rules one after another.
type Sequence []Rule

func (s Sequence) progress() progress {
	worst := whole
	for _, rule := range s {
		worst = min(worst, rule.progress())
	}
	return worst
}

func (s Sequence) step(b byte, rest *stack, out *State) {
	for i, rule := range s {
		after := rest
		if i+2 == len(s) {
			after = push(s[i+1], rest)
		} else if i+2 < len(s) {
			after = push(s[i+1:], rest)
		}
		rule.step(b, after, out)
		if rule.progress() != whole {
			return
		}
	}
}

// Either is any one of some rules.
type Either []Rule

func (e Either) progress() progress {
	best := impossible
	for _, rule := range e {
		best = max(best, rule.progress())
	}
	return best
}

func (e Either) step(b byte, rest *stack, out *State) {
	for _, rule := range e {
		rule.step(b, rest, out)
	}
}

// Optional is a rule or nothing.
func Optional(rule Rule) Rule { return Either{Literal(""), rule} }

// Ref is an [Either] that its own rules can lead back to, once they have read something.
// It has no texts until it is known.
type Ref struct {
	Either
	known progress
}

func (r *Ref) progress() progress { return r.known }

// Refresh works out the progress afresh, and reports whether it rose. Refs that lead
// to each other are ready when none of them rises.
func (r *Ref) Refresh() (rose bool) {
	before := r.known
	r.known = r.Either.progress()
	return r.known > before
}

// Word is a text that is not empty, and what follows it, if anything does.
type Word struct {
	Text string
	Then Rule
}

// words is an [Either] for many texts, of which the first bytes have been read.
type words struct {
	sorted []Word
	read   int
	best   progress
}

// Words is any one of a list, which it sorts. The rules that follow must be known.
func Words(list []Word) Rule {
	slices.SortFunc(list, func(a, b Word) int { return strings.Compare(a.Text, b.Text) })
	return newWords(list, 0)
}

func newWords(sorted []Word, read int) *words {
	w := &words{sorted: sorted, read: read}
	if slices.ContainsFunc(sorted, func(word Word) bool { return word.Then == nil || Possible(word.Then) }) {
		w.best = unfinished
	}
	return w
}

func (w *words) progress() progress { return w.best }

func (w *words) step(b byte, rest *stack, out *State) {
	list := w.sorted
	list = list[sort.Search(len(list), func(i int) bool { return list[i].Text[w.read] >= b }):]
	list = list[:sort.Search(len(list), func(i int) bool { return list[i].Text[w.read] > b })]
	for ; len(list) > 0 && len(list[0].Text) == w.read+1; list = list[1:] {
		if list[0].Then == nil {
			out.add(rest)
		} else {
			out.add(push(list[0].Then, rest))
		}
	}
	if len(list) > 0 {
		out.add(push(newWords(list, w.read+1), rest))
	}
}

// maxIndent bounds white space, in which a model can otherwise go on for ever.
const maxIndent = 40

// Gap is the white space within JSON: nothing, a space, or a new line and its indent.
type Gap struct{}

func (Gap) progress() progress { return whole }

func (Gap) step(b byte, rest *stack, out *State) {
	switch b {
	case ' ':
		out.add(rest)
	case '\n':
		out.add(push(run{" \t", maxIndent}, rest))
	}
}

// Blank is the white space between the parts of a reply.
func Blank() Rule { return run{" \n", 4} }

// Identifier is so many letters and digits.
func Identifier(length int) Rule {
	return slices.Repeat(Sequence{oneOf("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")}, length)
}

// oneOf is one of some bytes.
type oneOf string

func (oneOf) progress() progress { return unfinished }

func (o oneOf) step(b byte, rest *stack, out *State) {
	if strings.IndexByte(string(o), b) >= 0 {
		out.add(rest)
	}
}

// run is up to so many of some bytes.
type run struct {
	of   string
	most int
}

func (run) progress() progress { return whole }

func (r run) step(b byte, rest *stack, out *State) {
	switch {
	case strings.IndexByte(r.of, b) < 0:
	case r.most == 1:
		out.add(rest)
	default:
		out.add(push(run{r.of, r.most - 1}, rest))
	}
}
