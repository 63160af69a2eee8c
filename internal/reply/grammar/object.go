package grammar

import (
	"slices"
	"strings"
)

// Object is an object in which no key occurs twice.
type Object struct {
	Properties []Property
	// Extra is the rule for the values of other keys, which may have no texts.
	Extra Rule
	// AnyOrder frees the first 64 properties from their order. Other keys always come after the required ones.
	AnyOrder bool
	Notation
}

// Property is a key that an [Object] knows.
type Property struct {
	Name     string
	Value    Rule
	Required bool
}

func (o *Object) start() *members {
	m := &members{Object: o, first: true}
	for _, p := range o.Properties {
		if p.Required {
			m.missing++
			m.unsatisfiable = m.unsatisfiable || !Possible(p.Value)
		}
	}
	return m
}

func (o *Object) progress() progress { return o.start().progress() }

func (o *Object) step(b byte, rest *stack, out *State) {
	switch {
	case o.Tagged() && b == o.KeyOpen[0]:
		o.start().step(b, rest, out)
	case !o.Tagged() && b == '{' && rest.depth() < maxDepth:
		out.add(push(Gap{}, push(o.start(), rest)))
	}
}

// members is the rest of an object, before a comma or the end.
type members struct {
	*Object
	first         bool
	unsatisfiable bool     // a required property has no values
	missing       int      // the required properties that are still to come
	next          int      // the first property that its order still allows
	seen          uint64   // the properties read, of those that are in any order
	extras        *keyList // the other keys read
	listed        Rule     // what keys returns, since a mask asks many times
}

type keyList struct {
	key  string
	rest *keyList
}

func (m *members) progress() progress {
	switch {
	case m.unsatisfiable:
		return impossible
	case m.Tagged() && m.missing == 0:
		return whole
	}
	return unfinished
}

func (m *members) step(b byte, rest *stack, out *State) {
	if m.unsatisfiable {
		return
	}
	if m.missing == 0 && !m.Tagged() {
		closer('}', !m.first, b, rest, out)
	}
	switch {
	case m.Tagged() && b == m.KeyOpen[0], !m.Tagged() && m.first && (b == '"' || m.Quote != ""):
		m.keys().step(b, rest, out)
	case !m.Tagged() && !m.first && b == ',':
		out.add(push(Gap{}, push(m.keys(), rest)))
	}
}

// free reports whether a property may come in any order.
func (m *members) free(i int) bool { return m.AnyOrder && i < 64 }

// open reports whether a property may still come.
func (m *members) open(i int) bool {
	if m.free(i) {
		return m.seen&(1<<i) == 0
	}
	return i >= m.next
}

// successor is a copy, for after one more member.
func (m *members) successor() *members {
	after := *m
	after.first, after.listed = false, nil
	return &after
}

// keys is any key that may come next, and all that follows it.
func (m *members) keys() Rule {
	if m.listed == nil {
		m.listed = m.listKeys()
	}
	return m.listed
}

func (m *members) listKeys() Rule {
	var list []Word
	for i, p := range m.Properties {
		if !m.open(i) {
			continue
		}
		after := m.successor()
		if m.free(i) {
			after.seen |= 1 << i
		} else {
			after.next = i + 1
		}
		if p.Required {
			after.missing--
		}
		list = append(list, Word{m.Key(p.Name), member{p.Value, after}})
		if p.Required && !m.free(i) {
			break
		}
	}
	if m.missing > 0 || !Possible(m.Extra) {
		return Words(list)
	}
	key := &freeKey{in: m}
	opening, _ := m.aroundKey()
	for _, p := range m.Properties {
		key.taken = append(key.taken, p.Name)
	}
	for taken := m.extras; taken != nil; taken = taken.rest {
		key.taken = append(key.taken, taken.key)
	}
	return Either{Words(list), Sequence{opening, key}}
}

// member is a value, and then the rest of its object.
type member struct {
	value Rule
	after *members
}

func (m member) progress() progress { return min(m.value.progress(), unfinished) }

func (m member) step(b byte, rest *stack, out *State) {
	for at := m.after.framed(m.value, push(m.after, rest)); ; at = at.rest {
		at.rule.step(b, at.rest, out)
		if at.own != whole {
			return
		}
	}
}

// freeKey is a key of the model's own choosing, and all that follows it.
type freeKey struct {
	in      *members
	text    string
	pending character
	taken   []string // the keys that are taken and start with text
}

// A key can always grow until it is none of those taken.
func (*freeKey) progress() progress { return unfinished }

func (k *freeKey) room() int {
	if k.pending.size > 0 || k.in.rawKeys() {
		return 0
	}
	return Unbounded
}

func (k *freeKey) step(b byte, rest *stack, out *State) {
	_, closing := k.in.aroundKey()
	if k.pending.size == 0 && b == closing[0] {
		if !slices.Contains(k.taken, k.text) {
			after := k.in.successor()
			after.extras = &keyList{k.text, after.extras}
			out.add(push(closing[1:], push(member{after.Extra, after}, rest)))
		}
		return
	}
	c, ok := k.pending.read(b, k.in.rawKeys())
	if !ok || k.in.barsFromKey(k.text, b) {
		return
	}
	next := &freeKey{k.in, k.text, c, k.taken}
	if c.left == 0 {
		next.text, next.pending, next.taken = k.text+string(c.low), character{}, nil
		for _, other := range k.taken {
			if strings.HasPrefix(other, next.text) {
				next.taken = append(next.taken, other)
			}
		}
	}
	out.add(push(next, rest))
}
