package pattern

import (
	"encoding/binary"
	"errors"
	"regexp/syntax"
	"slices"
	"unicode"
)

// builder makes a state for each set of a program's instructions that some string reaches.
type builder struct {
	program *syntax.Prog
	budget  *Budget
	ranges  [][]rune // for each instruction that reads, pairs of bounds
	sets    [][]uint32
	numbers map[string]int
	visited []int // when each instruction last was
	visit   int
	states  []State
}

// determinise reads a pattern in Go's syntax. With narrow, "." takes no kind of line break.
func determinise(source string, narrow bool, budget *Budget) (*Language, error) {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if err := budget.Spend(8 * size(tree)); err != nil {
		return nil, err
	}
	b := &builder{budget: budget, numbers: map[string]int{}}
	if b.program, err = syntax.Compile(tree.Simplify()); err != nil {
		return nil, err
	}
	for _, inst := range b.program.Inst {
		if inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0 {
			return nil, errors.New("word and line boundaries are not supported")
		}
		b.ranges = append(b.ranges, rangesOf(inst, narrow))
	}
	b.visited = make([]int, len(b.program.Inst))
	b.number(nil, syntax.EmptyBeginText)
	for at := 0; at < len(b.sets); at++ { //nolint:intrange // connecting a set adds more
		if err := b.connect(at); err != nil {
			return nil, err
		}
	}
	return &Language{b.states}, nil
}

// size is about how many instructions a pattern compiles to.
func size(tree *syntax.Regexp) int {
	n := 1
	if tree.Op == syntax.OpLiteral {
		n = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		n += size(sub)
	}
	return n * max(tree.Min, tree.Max, 1)
}

func rangesOf(inst syntax.Inst, narrow bool) []rune {
	switch {
	case inst.Op == syntax.InstRuneAnyNotNL && narrow:
		return []rune{0, '\n' - 1, '\n' + 1, '\r' - 1, '\r' + 1, 0x2027, 0x202a, unicode.MaxRune}
	case len(inst.Rune) != 1:
		return inst.Rune
	}
	r := inst.Rune[0]
	ranges := []rune{r, r}
	if inst.Op == syntax.InstRune && syntax.Flags(inst.Arg)&syntax.FoldCase != 0 {
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			ranges = append(ranges, other, other)
		}
		slices.Sort(ranges)
	}
	return ranges
}

// follow returns the instructions that read next, and whether a match is reached without reading.
// A match may start anywhere, so the program's start is always among the ways on.
func (b *builder) follow(from []uint32, where syntax.EmptyOp) (set []uint32, matched bool) {
	b.visit++
	for todo := append(slices.Clone(from), uint32(b.program.Start)); len(todo) > 0; {
		pc := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if b.visited[pc] == b.visit {
			continue
		}
		b.visited[pc] = b.visit
		*b.budget--
		switch inst := &b.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			matched = true
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^where == 0 {
				todo = append(todo, inst.Out)
			}
		case syntax.InstFail:
		default:
			set = append(set, pc)
		}
	}
	slices.Sort(set)
	return set, matched
}

// number returns the state that goes on from some instructions, which it adds if it is new.
func (b *builder) number(from []uint32, where syntax.EmptyOp) int {
	set, matched := b.follow(from, where)
	_, accepts := b.follow(from, where|syntax.EmptyEndText)
	key := []byte{0}
	switch {
	case matched: // whatever follows
		key[0], set = 2, nil
	case accepts:
		key[0] = 1
	}
	for _, pc := range set {
		key = binary.LittleEndian.AppendUint32(key, pc)
	}
	at, known := b.numbers[string(key)]
	if !known {
		at = len(b.sets)
		b.numbers[string(key)], b.sets, b.states = at, append(b.sets, set), append(b.states, State{Accepts: accepts})
		if matched {
			b.states[at].add(unicode.MaxRune, at)
		}
	}
	return at
}

// connect gives a state its edges.
func (b *builder) connect(at int) error {
	if b.states[at].Edges != nil {
		return nil
	}
	highs := []rune{unicode.MaxRune}
	for _, pc := range b.sets[at] {
		if err := b.budget.Spend(len(b.ranges[pc])); err != nil {
			return err
		}
		for pair := range slices.Chunk(b.ranges[pc], 2) {
			highs = append(highs, max(pair[0]-1, 0), pair[1])
		}
	}
	slices.Sort(highs)
	for _, high := range slices.Compact(highs) {
		if err := b.budget.Spend(4 + len(b.sets[at])); err != nil {
			return err
		}
		var next []uint32
		for _, pc := range b.sets[at] {
			if i, exact := slices.BinarySearch(b.ranges[pc], high); exact || i%2 == 1 {
				next = append(next, b.program.Inst[pc].Out)
			}
		}
		to := b.number(next, 0)
		b.states[at].add(high, to)
	}
	return nil
}
