package grammar

// Array is a JSON array.
type Array struct {
	// Prefix has the rules of the first items, and Rest that of the others.
	Prefix   []Rule
	Rest     Rule
	Min, Max int
}

func (a *Array) item(i int) Rule {
	if i < len(a.Prefix) {
		return a.Prefix[i]
	}
	return a.Rest
}

func (a *Array) progress() progress { return items{a, 0}.progress() }

func (a *Array) step(b byte, rest *stack, out *State) {
	if b == '[' && rest.depth() < maxDepth {
		out.add(push(Gap{}, push(items{a, 0}, rest)))
	}
}

// items is the rest of an array, of which some have been read.
type items struct {
	*Array
	count int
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
		a.item(0).step(b, push(items{a.Array, 1}, rest), out)
	case b == ',':
		out.add(push(Gap{}, push(a.item(a.count), push(items{a.Array, a.count + 1}, rest))))
	}
}

// closer reads a closing bracket, or the white space before it.
func closer(bracket byte, spaced bool, b byte, rest *stack, out *State) {
	if b == bracket {
		out.add(rest)
	} else if spaced && (b == ' ' || b == '\n') {
		Gap{}.step(b, push(Literal(rune(bracket)), rest), out)
	}
}
