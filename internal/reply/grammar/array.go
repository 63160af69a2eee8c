package grammar

import "slices"

// Array is a JSON array.
type Array struct {
	// Prefix has the rules of the first items, and Rest that of the others.
	Prefix   []Rule
	Rest     Rule
	Min, Max int
	// Distinct lets no text be an item twice. There is then no Prefix, and Rest is known and has at least Min texts.
	Distinct bool
}

func (a *Array) item(i int) Rule {
	if i < len(a.Prefix) {
		return a.Prefix[i]
	}
	return a.Rest
}

func (a *Array) progress() progress { return items{Array: a}.progress() }

func (a *Array) step(b byte, rest *stack, out *State) {
	if b == '[' && rest.depth() < maxDepth {
		out.add(push(Gap{}, push(items{Array: a}, rest)))
	}
}

// items is the rest of an array, of which some have been read.
type items struct {
	*Array
	count int
	taken []string // the items read, if they are distinct
}

func (a items) progress() progress {
	if a.Min > a.Max || a.Min > max(a.count, len(a.Prefix)) && !Possible(a.Rest) {
		return impossible
	}
	for i := a.count; i < min(a.Min, len(a.Prefix)); i++ {
		if !Possible(a.Prefix[i]) {
			return impossible
		}
	}
	return unfinished
}

func (a items) step(b byte, rest *stack, out *State) {
	switch {
	case a.count >= a.Min:
		closer(']', a.count > 0, b, rest, out)
	case a.Min > a.Max:
		return
	}
	switch {
	case a.count >= a.Max:
	case a.count == 0:
		item, after := a.next(rest)
		item.step(b, after, out)
	case b == ',':
		out.add(push(Gap{}, push(a.next(rest))))
	}
}

// next is one more item, and what follows it.
func (a items) next(rest *stack) (Rule, *stack) {
	if !a.Distinct {
		return a.item(a.count), push(items{a.Array, a.count + 1, nil}, rest)
	}
	return newNovel(a.Rest, a.taken, func(text string) Rule { return afterItem{a, text} }), rest
}

// afterItem is the rest of a set. A mask makes many, so the item joins the others only at a comma.
type afterItem struct {
	before items
	text   string
}

func (afterItem) progress() progress { return unfinished }

func (a afterItem) step(b byte, rest *stack, out *State) {
	after := items{a.before.Array, a.before.count + 1, nil}
	if b == ',' {
		after.taken = append(slices.Clip(a.before.taken), a.text)
	}
	after.step(b, rest, out)
}

// closer reads a closing bracket, or the white space before it.
func closer(bracket byte, spaced bool, b byte, rest *stack, out *State) {
	if b == bracket {
		out.add(rest)
	} else if spaced && (b == ' ' || b == '\n') {
		Gap{}.step(b, push(Literal(rune(bracket)), rest), out)
	}
}
