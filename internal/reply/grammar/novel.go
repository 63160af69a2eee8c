package grammar

import (
	"slices"

	"github.com/jacquard/jacquard/internal/reply/pattern"
)

// novel is the rest of a text that must not repeat an earlier one, and all that follows it.
// So the items of a set, or an object's keys, differ wherever each has only one spelling.
type novel struct {
	state State
	text  *trail
	taken []string // the earlier texts that start with this one
	then  func(text string) Rule
	known progress
}

// trail is a text, from its last byte back.
type trail struct {
	last   byte
	size   int
	before *trail
}

func (t *trail) String() string {
	text := make([]byte, t.size)
	for ; t.size > 0; t = t.before {
		text[t.size-1] = t.last
	}
	return string(text)
}

// newNovel is one of a rule's texts, none of which is empty, and then a rule that depends on it and is possible.
func newNovel(rule Rule, taken []string, then func(text string) Rule) *novel {
	return novel{state: Start(rule), text: &trail{}, taken: taken, then: then}.judged()
}

func (n novel) judged() *novel {
	n.known = impossible
	if n.viable() {
		n.known = unfinished
	}
	return &n
}

func (n novel) after(b byte) novel {
	if n.state = n.state.Read(b); len(n.state) > 0 {
		at := n.text.size
		n.text = &trail{b, at + 1, n.text}
		n.taken = slices.DeleteFunc(slices.Clone(n.taken), func(other string) bool { return len(other) == at || other[at] != b })
	}
	return n
}

func (n novel) mayEnd() bool {
	return n.state.MayEnd() && !slices.ContainsFunc(n.taken, func(other string) bool { return len(other) == n.text.size })
}

// viable searches no further than the texts that are taken go.
func (n novel) viable() bool {
	if len(n.state) == 0 || len(n.taken) == 0 || n.mayEnd() {
		return len(n.state) > 0
	}
	for b := range 256 {
		if n.after(byte(b)).viable() {
			return true
		}
	}
	return false
}

func (n *novel) progress() progress { return n.known }

// room leaves enough to outgrow every text that is taken.
func (n *novel) room() int {
	room, spare := n.state.room(), 0
	for _, other := range n.taken {
		spare = max(spare, len(other)-n.text.size+1)
	}
	return max(room-spare, 0)
}

func (n *novel) step(b byte, rest *stack, out *State) {
	if next := n.after(b); len(next.state) > 0 {
		out.add(push(next.judged(), rest))
	}
	if n.mayEnd() {
		n.then(n.text.String()).step(b, rest, out)
	}
}

// Count is how many texts a rule has, but at most enough. The rule must have no [Ref] that is not known.
func Count(rule Rule, enough int, budget *pattern.Budget) (int, error) {
	// There are no dead ends, so each start of one length stands for a text of its own.
	ended, starts := 0, slices.DeleteFunc([]State{Start(rule)}, func(s State) bool { return len(s) == 0 })
	for len(starts) > 0 && ended+len(starts) < enough {
		var longer []State
		for _, start := range starts {
			if err := budget.Spend(256 * len(start)); err != nil {
				return 0, err
			}
			if start.MayEnd() {
				ended++
			}
			for b := range 256 {
				if next := start.Read(byte(b)); len(next) > 0 {
					longer = append(longer, next)
				}
			}
		}
		starts = longer
	}
	return min(ended+len(starts), enough), nil
}
