package grammar

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/pattern"
)

// Object is an object in which no key occurs twice.
type Object struct {
	Properties []Property
	// Extra is the rule for the values of other keys, which may have no texts.
	Extra Rule
	// Keys, unless nil, has the only other keys: strings of JSON in their [Canonical] spelling.
	Keys Rule
	// Fewest and Most bound the number of keys.
	Fewest, Most int
	// AnyOrder frees the first 64 properties from their order. Other keys always come after the required ones.
	AnyOrder bool
	Notation
	spare int // how many other keys there are, but at most Fewest
}

// CountKeys makes an object ready, once its fields are set.
func (o *Object) CountKeys(budget *pattern.Budget) (err error) {
	o.spare = o.Fewest
	if o.Keys != nil && o.Fewest > 0 {
		named := lo.CountBy(o.Properties, func(p Property) bool { return Matches(o.Keys, jsontree.Quote(p.Name)) })
		o.spare, err = Count(o.Keys, o.Fewest+named, budget)
		o.spare -= named
	}
	return err
}

// Property is a key that an [Object] knows.
type Property struct {
	Name     string
	Value    Rule
	Required bool
}

func (o *Object) start() *members {
	m := &members{Object: o, spare: o.spare}
	for _, p := range o.Properties {
		if p.Required {
			m.missing++
			m.unsatisfiable = m.unsatisfiable || !Possible(p.Value)
		}
	}
	m.unsatisfiable = m.unsatisfiable || max(m.missing, o.Fewest) > o.Most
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
	count         int      // the keys read
	spare         int      // the other keys that are left, as far as Fewest needs them
	unsatisfiable bool     // a required property has no values, or no room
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
	case m.unsatisfiable, m.count < m.Fewest && m.count+m.available() < m.Fewest:
		return impossible
	case m.Tagged() && m.enough():
		return whole
	}
	return unfinished
}

func (m *members) enough() bool { return m.missing == 0 && m.count >= m.Fewest }

// available counts the keys that may still come.
func (m *members) available() (count int) {
	for i, p := range m.Properties {
		if m.open(i) && Possible(p.Value) {
			count++
		}
	}
	if Possible(m.Extra) {
		count += m.spare
	}
	return count
}

func (m *members) step(b byte, rest *stack, out *State) {
	if m.unsatisfiable {
		return
	}
	if m.enough() && !m.Tagged() {
		closer('}', m.count > 0, b, rest, out)
	}
	switch {
	case m.Tagged() && b == m.KeyOpen[0], !m.Tagged() && m.count == 0 && (b == '"' || m.Quote != ""):
		m.keys().step(b, rest, out)
	case !m.Tagged() && m.count > 0 && b == ',':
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
	after.count, after.listed = m.count+1, nil
	return &after
}

// afterExtra is the value of a key that is no property's, and the rest.
func (m *members) afterExtra(key string) Rule {
	after := m.successor()
	after.extras, after.spare = &keyList{key, m.extras}, m.spare-1
	return member{m.Extra, after}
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
		if !m.open(i) || !p.Required && m.count+m.missing == m.Most {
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
	if m.missing > 0 || m.count == m.Most || !Possible(m.Extra) {
		return Words(list)
	}
	var taken []string
	for _, p := range m.Properties {
		taken = append(taken, lo.Ternary(m.Keys == nil, p.Name, jsontree.Quote(p.Name)))
	}
	for other := m.extras; other != nil; other = other.rest {
		taken = append(taken, other.key)
	}
	if m.Keys != nil {
		return Either{Words(list), newNovel(m.Keys, taken, func(key string) Rule { return Sequence{Literal(":"), m.afterExtra(key)} })}
	}
	opening, _ := m.aroundKey()
	return Either{Words(list), Sequence{opening, &freeKey{in: m, taken: taken}}}
}

// member is a value, and then the rest of its object.
type member struct {
	value Rule
	after *members
}

func (m member) progress() progress { return min(m.value.progress(), m.after.progress(), unfinished) }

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
			out.add(push(closing[1:], push(k.in.afterExtra(k.text), rest)))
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
