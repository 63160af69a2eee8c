package chat

import (
	"cmp"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
	"github.com/samber/lo"
)

// library holds the functions and filters of the library's that are used. Only a template can name them.
var library = func() map[string]*jinja.Callable {
	found := map[string]*jinja.Callable{}
	keep := jinja.NewCallable("keep", func(v []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		found[v[0].AsCallable().Name] = v[0].AsCallable()
		return jinja.None(), nil
	})
	for name := range strings.FieldsSeq(`abs batch capitalize count cycler d default first float indent int items
		joiner last length lower range reverse round select sum title upper wordcount`) {
		program := lo.Must(jinja.Compile("{{ keep(__filter_" + name + " or " + name + ") }}"))
		lo.Must(program.RenderValues(map[string]jinja.Value{"keep": keep}))
	}
	return found
}()

func builtin(name string, v ...jinja.Value) jinja.Value { return lo.Must(library[name].Fn(v, nil)) }

// filter applies one of the filters whose cost is known.
func (s *sandbox) filter(name string, v jinja.Value, a arguments) jinja.Value {
	s.tick()
	switch name {
	case "abs", "count", "d", "default", "float", "int", "length", "reverse", "round":
	case "capitalize", "lower", "title", "upper", "wordcount":
		v = jinja.NewString(s.text(v))
	case "first", "last", "batch":
		v = jinja.NewList(s.items(v))
	case "indent":
		v = jinja.NewString(s.text(v))
		width := max(integer(a.at(0, "width"), 4), 0)
		s.spend(strings.Count(v.AsString(), "\n")+1, width+valueSize)
		return builtin(name, v, jinja.NewInt(int64(width)), a.at(1, "first"))
	case "string", "safe":
		return jinja.NewString(s.text(v))
	case "e", "escape":
		return jinja.NewString(html.EscapeString(s.text(v)))
	case "trim":
		return s.stringMethod("strip", s.text(v), a)
	case "replace":
		return s.stringMethod(name, s.text(v), a)
	case "format":
		return s.fill(percentField, s.text(v), a)
	case "tojson":
		return s.toJSON(v, a)
	case "items":
		return listOf(builtin(name, v).AsList().Items, func(pair jinja.Value) jinja.Value { return s.tuple(s.items(pair)...) })
	case "dictsort":
		by := lo.Ternary(s.text(a.at(1, "by")) == "value", "1", "0")
		return s.sorted(s.items(s.filter("items", v, a)), by, a.at(0, "case_sensitive"), a.at(2, "reverse").IsTruthy())
	default:
		return s.listFilter(name, s.items(v), a)
	}
	return lo.Must(library[name].Fn(append([]jinja.Value{v}, a.list...), a.named.Data))
}

func (s *sandbox) listFilter(name string, items []jinja.Value, a arguments) jinja.Value {
	fields := func(path jinja.Value) jinja.Value {
		return s.made(listOf(items, func(item jinja.Value) jinja.Value {
			return builtin("default", s.field(item, s.text(path)), a.named.Data["default"])
		}))
	}
	switch name {
	case "list":
		return jinja.NewList(items)
	case "sort":
		return s.sorted(items, s.text(a.at(2, "attribute")), a.at(1, "case_sensitive"), a.at(0, "reverse").IsTruthy())
	case "min", "max":
		return builtin("first", s.sorted(items, s.text(a.at(1, "attribute")), a.at(0, "case_sensitive"), name == "max"))
	case "unique":
		paths := s.text(a.at(1, "attribute"))
		return jinja.NewList(lo.UniqBy(items, func(item jinja.Value) string { return s.text(s.sortKey(item, paths, a.at(0, "case_sensitive"))) }))
	case "sum":
		return builtin(name, jinja.NewList(append(s.items(fields(a.at(0, "attribute"))), a.at(1, "start"))))
	case "join":
		texts := lo.Map(s.items(fields(a.at(1, "attribute"))), func(item jinja.Value, _ int) string { return s.text(item) })
		separator := s.text(a.at(0, "d"))
		s.spend(len(items), len(separator))
		return jinja.NewString(strings.Join(texts, separator))
	case "map":
		if len(a.list) == 0 {
			return fields(a.at(0, "attribute"))
		}
		return listOf(items, func(item jinja.Value) jinja.Value { return s.made(s.filter(s.text(a.list[0]), item, a.from(1))) })
	case "select", "reject", "selectattr", "rejectattr":
		var path string
		if strings.HasSuffix(name, "attr") {
			path, a = s.text(a.at(0, "")), a.from(1)
		}
		return jinja.NewList(slices.DeleteFunc(slices.Clone(items), func(item jinja.Value) bool {
			passed := builtin("select", jinja.NewList([]jinja.Value{s.field(item, path)}), a.at(0, ""), a.at(1, ""))
			return passed.IsTruthy() == strings.HasPrefix(name, "reject")
		}))
	}
	panic(fmt.Errorf("the filter %.40q is not supported", name))
}

// sortKey lists the fields of an item that paths names, with commas between.
func (s *sandbox) sortKey(item jinja.Value, paths string, caseSensitive jinja.Value) jinja.Value {
	var key []jinja.Value
	for path := range strings.SplitSeq(paths, ",") {
		s.spend(1, valueSize)
		part := s.field(item, path)
		if part.IsString() {
			text := unmask(part.AsString()) // so that a mask changes no order
			part = s.made(jinja.NewString(lo.Ternary(caseSensitive.IsTruthy(), text, strings.ToLower(text))))
		}
		key = append(key, part)
	}
	return s.made(jinja.NewList(key))
}

func (s *sandbox) sorted(items []jinja.Value, paths string, caseSensitive jinja.Value, reverse bool) jinja.Value {
	keyed := listOf(items, func(item jinja.Value) jinja.Value {
		return jinja.NewList([]jinja.Value{s.sortKey(item, paths, caseSensitive), item})
	}).AsList().Items
	slices.SortStableFunc(keyed, func(x, y jinja.Value) int {
		s.tick()
		if reverse {
			x, y = y, x
		}
		return compare(x.AsList().Get(0), y.AsList().Get(0))
	})
	return listOf(keyed, func(pair jinja.Value) jinja.Value { return pair.AsList().Get(1) })
}

// method calls one that changes nothing. As in transformers, there are no others.
func (s *sandbox) method(name string, v jinja.Value, pair []jinja.Value) jinja.Value {
	a := unpacked(pair)
	switch {
	case v.IsString():
		return s.stringMethod(name, v.AsString(), a)
	case !v.IsDict():
	case v.AsDict().Data[name].IsCallable():
		return s.call(v.AsDict().Data[name], pair)
	case name == "get":
		if found, ok := v.AsDict().Get(s.text(a.at(0, ""))); ok {
			return found
		}
		return append(slices.Clip(a.list), jinja.None(), jinja.None())[1]
	case name == "keys":
		return jinja.NewList(s.items(v))
	case name == "items":
		return s.filter(name, v, a)
	case name == "values":
		return listOf(s.items(v), func(key jinja.Value) jinja.Value { return v.AsDict().Data[key.AsString()] })
	}
	panic(fmt.Errorf("the method %.40q is not supported for this kind of value", name))
}

func (s *sandbox) stringMethod(name, whole string, a arguments) jinja.Value {
	v, first := jinja.NewString(whole), a.at(0, "sep")
	switch name {
	case "capitalize", "lower", "title", "upper":
		return builtin(name, v)
	case "count":
		return jinja.NewInt(int64(strings.Count(whole, s.text(first))))
	case "strip", "lstrip", "rstrip":
		return jinja.NewString(strip(name, whole, first))
	case "replace":
		old, replacement := s.text(a.at(0, "old")), s.text(a.at(1, "new"))
		s.spend(strings.Count(whole, old), len(replacement))
		return jinja.NewString(strings.Replace(whole, old, replacement, integer(a.at(2, "count"), -1)))
	case "join":
		return s.filter(name, first, arguments{[]jinja.Value{v}, a.named})
	case "format":
		return s.fill(braceField, whole, a)
	case "split":
		parts := cmp.Or(integer(a.at(1, "maxsplit"), -1)+1, -1)
		if first.IsString() {
			return s.split(whole, first.AsString(), parts)
		}
		s.spend(len(whole), valueSize/2)
		return listOf(lo.Compact(spaces.Split(strings.TrimLeftFunc(whole, isSpace), parts)), jinja.NewString)
	case "find":
		at := strings.Index(whole, s.text(first))
		if at > 0 {
			at = utf8.RuneCountInString(whole[:at])
		}
		return jinja.NewInt(int64(at))
	case "startswith", "endswith":
		has, choices := lo.Ternary(name == "startswith", strings.HasPrefix, strings.HasSuffix), []jinja.Value{first}
		if first.IsList() {
			choices = first.AsList().Items
		}
		return jinja.NewBool(slices.ContainsFunc(choices, func(c jinja.Value) bool { return has(whole, s.text(c)) }))
	}
	panic(fmt.Errorf("the string method %.40q is not supported", name))
}

var spaces = regexp.MustCompile(space + "+")

// isSpace is Python's, which includes the ASCII separators.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

func strip(method, whole string, characters jinja.Value) string {
	drop := isSpace
	if characters.IsString() {
		set := lo.Keyify([]rune(characters.AsString()))
		drop = func(r rune) bool { return lo.HasKey(set, r) }
	}
	if method != "rstrip" {
		whole = strings.TrimLeftFunc(whole, drop)
	}
	if method != "lstrip" {
		whole = strings.TrimRightFunc(whole, drop)
	}
	return whole
}
