// Package grammar holds a reply to a form, byte by byte.
//
// A [Rule] is what is left to read of one part, such as a string or an object, and
// never changes: reading a byte yields further rules. A [State] is the stacks of
// rules that the text so far may have led to. A [Guide] applies one to tokens.
//
// Every rule knows whether it can still be ended, and a state keeps only those that can.
// So short of the limit on nesting, there are no dead ends.
package grammar

import "slices"

const (
	// maxStacks bounds the readings of a text that are followed. Past it, the first half is kept.
	maxStacks = 1024
	// maxDepth is the height of a stack at which no array or object may open, so that a reply's nesting has an end.
	maxDepth = 256
)

// progress is how near a rule is to its end. That of rules in a row is the least of theirs, and of a choice the greatest.
type progress uint8

const (
	impossible progress = iota // no text ends it
	unfinished
	whole // it may end here
)

// Rule is a set of texts. It serves one goroutine at a time.
type Rule interface {
	progress() progress
	// step adds to out what is left after b, on top of rest.
	step(b byte, rest *stack, out *State)
}

// takesPlainText is a rule that takes any plain characters, up to a number. It spares a mask most of its work.
type takesPlainText interface{ room() int }

// stack is rules to be read in turn. With none left, it is nil.
type stack struct {
	rule Rule
	rest *stack
	size int
	// own is the rule's progress, and all that of the stack.
	own, all progress
}

func (s *stack) progress() progress {
	if s == nil {
		return whole
	}
	return s.all
}

func (s *stack) depth() int {
	if s == nil {
		return 0
	}
	return s.size
}

func push(rule Rule, rest *stack) *stack {
	own := rule.progress()
	return &stack{rule, rest, rest.depth() + 1, own, min(own, rest.progress())}
}

// State is how far a text has come in a rule. It is empty if the text has left the rule.
type State []*stack

// Start returns the state before any text.
func Start(rule Rule) (s State) {
	s.add(push(rule, nil))
	return s
}

func (s *State) add(next *stack) {
	if n := len(*s); next.progress() != impossible && (n == 0 || (*s)[n-1] != next) {
		*s = append(*s, next)
	}
}

// Read returns the state after some more text.
func (s State) Read(text ...byte) State {
	for i := 0; i < len(text) && len(s) > 0; i++ {
		var next State
		s.step(text[i], &next)
		s = next
	}
	return s
}

// step overwrites out, whose memory it reuses.
func (s State) step(b byte, out *State) {
	*out = (*out)[:0]
	for _, from := range s {
		for at := from; at != nil; at = at.rest {
			at.rule.step(b, at.rest, out)
			if at.own != whole {
				break
			}
		}
		if len(*out) > maxStacks {
			*out = (*out)[:maxStacks/2]
			return
		}
	}
}

// MayEnd reports whether the text so far is one of the rule's.
func (s State) MayEnd() bool {
	return slices.ContainsFunc(s, func(one *stack) bool { return one.progress() == whole })
}

// mustEnd reports whether the text is whole, and nothing is left to read.
func (s State) mustEnd() bool {
	return len(s) > 0 && !slices.ContainsFunc(s, func(one *stack) bool { return one != nil })
}

// room is how many plain characters are sure to be taken next.
func (s State) room() (most int) {
	for _, one := range s {
		if one != nil {
			if r, ok := one.rule.(takesPlainText); ok {
				most = max(most, r.room())
			}
		}
	}
	return most
}

// Matches reports whether a text is one of a rule's.
func Matches(rule Rule, text string) bool { return Start(rule).Read([]byte(text)...).MayEnd() }

// After is what may follow a text in a rule. It is not [Possible] if none of the rule's texts starts so.
func After(rule Rule, text string) Rule {
	var ways Either
	for _, at := range Start(rule).Read([]byte(text)...) {
		var way Sequence
		for ; at != nil; at = at.rest {
			way = append(way, at.rule)
		}
		ways = append(ways, way)
	}
	return ways
}

// Possible reports whether a rule has any text.
func Possible(rule Rule) bool { return rule.progress() != impossible }
