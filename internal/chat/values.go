package chat

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/samber/lo"
)

// maxRange is the longest range that transformers allows.
const maxRange = 100_000

// length is a string's bytes, or a list's or a mapping's entries.
func length(v jinja.Value) int {
	if v.IsString() {
		return len(v.AsString())
	}
	return int(builtin("length", v).AsInt())
}

func number(v jinja.Value) float64 { return builtin("float", v).AsFloat() }

// integer reads a whole number, cut to where sums and products of two are safe.
func integer(v jinja.Value, absent int) int {
	const limit = 1 << 31
	if !v.IsInt() && !v.IsBool() {
		return absent
	}
	return int(min(max(number(v), -limit), limit))
}

// items is what a loop over v goes through.
func (s *sandbox) items(v jinja.Value) []jinja.Value {
	switch {
	case v.IsList():
		return v.AsList().Items
	case v.IsDict():
		return s.made(listOf(v.AsDict().Keys, jinja.NewString)).AsList().Items
	case v.IsString():
		return s.split(v.AsString(), "", -1).AsList().Items
	}
	return nil
}

func (s *sandbox) split(whole, separator string, parts int) jinja.Value {
	s.spend(strings.Count(whole, separator), valueSize)
	return listOf(strings.SplitN(whole, separator, parts), jinja.NewString)
}

func listOf[T any](items []T, f func(T) jinja.Value) jinja.Value {
	return jinja.NewList(lo.Map(items, func(item T, _ int) jinja.Value { return f(item) }))
}

func (s *sandbox) tuple(items ...jinja.Value) jinja.Value {
	s.spend(1, valueSize)
	tuple := jinja.NewList(items)
	s.tuples[tuple.AsList()] = true
	return tuple
}

// dict takes a mapping or a list of pairs, and then the named arguments.
func (s *sandbox) dict(a arguments) jinja.Value {
	dict, pairs := jinja.NewDict(), a.at(0, "")
	if pairs.IsDict() {
		pairs = builtin("items", pairs)
	}
	for _, pair := range s.items(pairs) {
		parts := s.items(pair)
		if len(parts) != 2 {
			abort("dict takes pairs, and was given an item of length %d", len(parts))
		}
		dict.AsDict().Set(s.text(parts[0]), parts[1])
	}
	for _, name := range a.named.Keys {
		dict.AsDict().Set(name, a.named.Data[name])
	}
	return dict
}

// namespace has one key, which tells it from all others.
func (s *sandbox) namespace(a arguments) jinja.Value {
	ns := s.dict(a)
	s.spend(length(ns)+8, valueSize)
	d := ns.AsDict()
	d.Keys, d.Data["__id"], d.Data["__namespace"] = []string{"__id"}, jinja.NewInt(int64(s.spent)), jinja.None()
	return ns
}

func isNamespace(v jinja.Value) bool {
	return v.IsDict() && v.AsDict().Has("__namespace") && len(v.AsDict().Data) > length(v)
}

func (s *sandbox) assign(ns jinja.Value, name string, value jinja.Value) jinja.Value {
	if !isNamespace(ns) {
		abort("it sets the field %s of something that is not a namespace", name)
	}
	if !ns.AsDict().Has(name) {
		s.spend(1, valueSize)
	}
	ns.AsDict().Data[name] = value
	return ns
}

func (s *sandbox) cycler(a arguments) jinja.Value {
	s.spend(len(a.list)+8, valueSize)
	cycler := builtin("cycler", a.list...)
	cycler.AsDict().Keys = []string{"next", "reset"}
	return cycler
}

// field follows a path such as "function.name" or "0". The empty one is the value itself.
func (s *sandbox) field(v jinja.Value, path string) jinja.Value {
	s.tick()
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		switch i, err := strconv.Atoi(name); {
		case v.IsDict():
			v = v.AsDict().Data[name]
		case v.IsList() && err == nil && i >= 0 && i < length(v):
			v = v.AsList().Get(i)
		default:
			return jinja.Undefined()
		}
	}
	return v
}

// compare orders as Python does. The library would read strings as numbers, and "info" as infinity.
func compare(x, y jinja.Value) int {
	switch {
	case x.IsString() && y.IsString():
		return strings.Compare(x.AsString(), y.AsString())
	case x.IsList() && y.IsList():
		return slices.CompareFunc(x.AsList().Items, y.AsList().Items, compare)
	}
	return cmp.Compare(number(x), number(y))
}

func (s *sandbox) times(x, y jinja.Value) jinja.Value {
	if y.IsString() || y.IsList() {
		x, y = y, x
	}
	if !x.IsString() && !x.IsList() {
		return numberLike(x, y, number(x)*number(y))
	}
	n := max(integer(y, 0), 0)
	s.fits(n * (s.size(x, 0) - valueSize))
	if x.IsString() {
		return jinja.NewString(strings.Repeat(x.AsString(), n))
	}
	return jinja.NewList(slices.Repeat(x.AsList().Items, n))
}

// numberLike keeps the result of two whole numbers whole, if it can be.
func numberLike(x, y jinja.Value, result float64) jinja.Value {
	if x.IsFloat() || y.IsFloat() || result != float64(int64(result)) {
		return jinja.NewFloat(result)
	}
	return jinja.NewInt(int64(result))
}

// divide is Python's divmod, which rounds down where Go rounds towards zero.
func divide(x, y jinja.Value) [2]jinja.Value {
	if !x.IsInt() || !y.IsInt() || y.AsInt() == 0 {
		abort("// and %% take whole numbers, of which the second is not zero")
	}
	quotient, remainder := x.AsInt()/y.AsInt(), x.AsInt()%y.AsInt()
	if remainder != 0 && remainder < 0 != (y.AsInt() < 0) {
		quotient, remainder = quotient-1, remainder+y.AsInt()
	}
	return [2]jinja.Value{jinja.NewInt(quotient), jinja.NewInt(remainder)}
}

// remainder is %, which also fills in a string.
func (s *sandbox) remainder(x, y jinja.Value) jinja.Value {
	a := arguments{[]jinja.Value{y}, &jinja.Dict{}}
	switch {
	case !x.IsString():
		return divide(x, y)[1]
	case y.IsDict():
		a.named = y.AsDict()
	case y.IsList() && s.tuples[y.AsList()]:
		a.list = y.AsList().Items
	}
	return s.fill(percentField, x.AsString(), a)
}

func slice(v jinja.Value, bounds []jinja.Value) jinja.Value {
	switch {
	case integer(bounds[2], 1) == 0:
		abort("a slice's step cannot be zero")
	case v.IsString():
		return jinja.NewString(string(pick([]rune(v.AsString()), bounds)))
	case v.IsList():
		return jinja.NewList(pick(v.AsList().Items, bounds))
	}
	return jinja.Undefined()
}

// pick is Python's all[start:stop:step].
func pick[T any](all []T, bounds []jinja.Value) (picked []T) {
	step, low, high := integer(bounds[2], 1), 0, len(all)
	start, stop := low, high
	if step < 0 {
		low, high = -1, len(all)-1
		start, stop = high, low
	}
	bound := func(v jinja.Value, absent int) int {
		i := integer(v, absent)
		if v.IsInt() && i < 0 {
			i += len(all)
		}
		return min(max(i, low), high)
	}
	start, stop = bound(bounds[0], start), bound(bounds[1], stop)
	for i := start; (stop-i)*cmp.Compare(step, 0) > 0; i += step {
		picked = append(picked, all[i])
	}
	return picked
}

func numbers(a arguments) jinja.Value {
	start, stop, step := 0, integer(a.at(0, ""), 0), integer(a.at(2, ""), 1)
	if len(a.list) > 1 {
		start, stop = stop, integer(a.list[1], 0)
	}
	if step == 0 || (stop-start)/step > maxRange {
		abort("a range is longer than the limit of %d", maxRange)
	}
	return builtin("range", jinja.NewInt(int64(start)), jinja.NewInt(int64(stop)), jinja.NewInt(int64(step)))
}
