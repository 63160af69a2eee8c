package grammar

import "strings"

// Prose is any text up to one of some markers, and then that marker's rule.
type Prose struct {
	// Exits may be empty, for prose without end. A marker's first byte is not plain, and is nowhere
	// else in any of them. Each has a rule, which must have texts and may lead back here.
	Exits []Word
	// MayEnd lets the text end before any marker.
	MayEnd bool
	// matched is the start of a marker that the text so far ends with.
	matched string
}

func (p *Prose) progress() progress {
	if p.MayEnd {
		return whole
	}
	return unfinished
}

func (p *Prose) room() int {
	if p.matched != "" {
		return 0
	}
	return Unbounded
}

func (p *Prose) step(b byte, rest *stack, out *State) {
	next := &Prose{Exits: p.Exits, MayEnd: p.MayEnd}
	for _, exit := range p.Exits {
		matched := ""
		if n := len(p.matched); n < len(exit.Text) && exit.Text[n] == b && strings.HasPrefix(exit.Text, p.matched) {
			matched = exit.Text[:n+1]
		} else if exit.Text[0] == b {
			matched = exit.Text[:1]
		}
		if matched == exit.Text {
			out.add(push(exit.Then, rest))
			return
		}
		if matched != "" {
			next.matched = matched
		}
	}
	out.add(push(next, rest))
}

// except is prose that does not start with one of another rule's texts.
type except struct {
	head State
	body Rule
}

// Except is the texts of prose that do not start with one of head's.
func Except(head Rule, prose *Prose) Rule { return except{Start(head), prose} }

func (e except) progress() progress { return e.body.progress() }

func (e except) step(b byte, rest *stack, out *State) {
	head := e.head.Read(b)
	if len(head) == 0 {
		e.body.step(b, rest, out)
		return
	}
	if head.MayEnd() {
		return
	}
	var next State
	e.body.step(b, rest, &next)
	for _, one := range next {
		out.add(push(except{head, one.rule}, one.rest))
	}
}
