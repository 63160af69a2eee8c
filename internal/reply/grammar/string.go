package grammar

import (
	"sort"
	"strings"

	"github.com/jacquard/jacquard/internal/reply/pattern"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// Unbounded is a length or a count that sets no limit.
const Unbounded = 1 << 29

// Spelling is how a string's characters are written.
type Spelling int

// The spellings.
const (
	// Quoted is a JSON string.
	Quoted Spelling = iota
	// Unescaped is a JSON string with no escapes. Its language must have no character that needs one.
	Unescaped
	// Canonical is a JSON string with one spelling: only what must be is escaped. It has no character that needs \u.
	Canonical
	// Raw is the characters alone, with no quotes or escapes.
	Raw
)

// stringForm is the strings of a language whose lengths, in characters, lie within bounds.
type stringForm struct {
	language *pattern.Language
	min, max int
	spelling Spelling
	// needs[n][state] is the fewest characters, and at least n, that lead to an end. With no way there, it is Unbounded.
	needs [][]int32
}

// String is the strings of a language that have from minLength to maxLength characters.
func String(language *pattern.Language, minLength, maxLength int, spelling Spelling, budget *pattern.Budget) (Rule, error) {
	if minLength > maxLength {
		return Either{}, nil
	}
	f := &stringForm{language: language, min: minLength, max: maxLength, spelling: spelling}
	if err := f.findNeeds(budget); err != nil {
		return nil, err
	}
	if spelling == Raw {
		return f.at(0, 0, character{}), nil
	}
	return Sequence{Literal(`"`), f.at(0, 0, character{})}, nil
}

func (f *stringForm) findNeeds(budget *pattern.Budget) error {
	states := f.language.States
	if err := budget.Spend(16 * min(f.min, Unbounded/16)); err != nil {
		return err
	}
	// improve lets each state take one character, and then go on as from says.
	improve := func(to, from []int32) (changed bool, err error) {
		for at := len(states) - 1; at >= 0 && err == nil; at-- {
			low := rune(0)
			for _, edge := range states[at].Edges {
				if need := from[edge.To] + 1; need < to[at] && f.canWrite(low, edge.High) {
					to[at], changed = need, true
				}
				low = edge.High + 1
			}
			err = budget.Spend(4 + len(states[at].Edges))
		}
		return changed, err
	}
	for n := 0; n <= f.min; n++ {
		row := make([]int32, len(states))
		for at := range row {
			if n > 0 || !states[at].Accepts {
				row[at] = Unbounded
			}
		}
		f.needs = append(f.needs, row)
		for again := true; again; {
			changed, err := improve(row, f.needs[max(n-1, 0)])
			if err != nil {
				return err
			}
			again = changed && n == 0
		}
	}
	return nil
}

// canWrite reports whether a range has a character that the spelling can write.
func (f *stringForm) canWrite(low, high rune) bool {
	if f.spelling == Canonical && high < ' ' {
		return strings.ContainsFunc(neededEscapes, func(r rune) bool { return low <= r && r <= high })
	}
	return writable(low, high)
}

// from is the progress of the characters still to come, after count of them.
func (f *stringForm) from(state, count int) progress {
	switch need := int(f.needs[max(f.min-count, 0)][state]); {
	case need == Unbounded || count+need > f.max:
		return impossible
	case need > 0:
		return unfinished
	}
	return whole
}

// within is from in the middle of a character.
func (f *stringForm) within(state, count int, c character) progress {
	if c.escaped && f.spelling == Canonical {
		if strings.ContainsFunc(neededEscapes, func(r rune) bool { return f.from(f.language.Next(state, r), count+1) != impossible }) {
			return unfinished
		}
		return impossible
	}
	edges, low := f.language.States[state].Edges, c.low
	for i := sort.Search(len(edges), func(i int) bool { return edges[i].High >= low }); low <= c.high; i++ {
		if writable(low, min(edges[i].High, c.high)) && f.from(edges[i].To, count+1) != impossible {
			return unfinished
		}
		low = edges[i].High + 1
	}
	return impossible
}

// characters is the rest of a string.
type characters struct {
	*stringForm
	state, count  int
	pending       character
	progressSoFar progress
}

func (f *stringForm) at(state, count int, pending character) *characters {
	c := &characters{stringForm: f, state: state, count: count, pending: pending, progressSoFar: f.from(state, count)}
	if pending.size > 0 {
		c.progressSoFar = f.within(state, count, pending)
	}
	if f.spelling != Raw {
		c.progressSoFar = min(c.progressSoFar, unfinished) // the quote is still to come
	}
	return c
}

func (c *characters) progress() progress { return c.progressSoFar }

func (c *characters) room() int {
	const enough = 256 // for any token worth a short cut
	for n, state := 0, c.state; c.pending.size == 0; n++ {
		state = c.afterPlain(state)
		if n == enough || state < 0 || c.from(state, c.count+n+1) == impossible {
			return n
		}
	}
	return 0
}

// afterPlain returns the state that every plain character leads to, or -1 if they part.
func (f *stringForm) afterPlain(state int) int {
	to, low := f.language.Next(state, 'a'), ' '
	for _, edge := range f.language.States[state].Edges {
		for r := low; r <= edge.High && edge.To != to; r++ {
			if tokenizer.IsPlain(r) {
				return -1
			}
		}
		low = max(low, edge.High+1)
	}
	return to
}

func (c *characters) step(b byte, rest *stack, out *State) {
	if b == '"' && c.spelling != Raw && c.pending.size == 0 {
		if c.from(c.state, c.count) == whole {
			out.add(rest)
		}
		return
	}
	read, ok := c.pending.read(b, c.spelling == Raw)
	if !ok || read.escaped && c.spelling == Unescaped || c.pending.escaped && c.spelling == Canonical && (b == 'u' || b == '/') {
		return
	}
	if read.left > 0 {
		out.add(push(c.at(c.state, c.count, read), rest))
		return
	}
	state, count := c.language.Next(c.state, read.low), c.count+1
	if c.max == Unbounded {
		count = min(count, c.min)
	}
	switch {
	case state == c.state && count == c.count && c.pending.size == 0:
		out.add(push(c, rest))
	case c.from(state, count) != impossible:
		out.add(push(c.at(state, count, character{}), rest))
	}
}
