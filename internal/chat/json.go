package chat

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"

	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// toJSON is transformers' tojson, which is Python's json.dumps: keys in their order, and no escaping of HTML.
func (s *sandbox) toJSON(v jinja.Value, a arguments) (jinja.Value, error) {
	w := jsonWriter{comma: ", ", colon: ": ", indent: integer(a.at(1, "indent"), -1), sorted: a.at(3, "sort_keys").IsTruthy()}
	if w.indent >= 0 {
		w.comma = ","
	}
	if separators := a.at(2, "separators"); separators.IsList() && length(separators) == 2 {
		w.comma, w.colon = text(separators.AsList().Get(0)), text(separators.AsList().Get(1))
	}
	if _, err := s.size(v, 0); err != nil {
		return v, err
	}
	if err := w.write(s, v, 0); err != nil {
		return v, err
	}
	if a.at(0, "ensure_ascii").IsTruthy() {
		return jinja.NewString(escapeToASCII(w.out.String())), nil
	}
	return jinja.NewString(w.out.String()), nil
}

type jsonWriter struct {
	out          strings.Builder
	comma, colon string
	indent       int // negative for one line
	sorted       bool
}

func (w *jsonWriter) write(s *sandbox, v jinja.Value, depth int) error {
	if !v.IsList() && !v.IsDict() {
		w.out.WriteString(scalarJSON(v))
		return nil
	}
	brackets, keys := "[]", []string(nil)
	if v.IsDict() {
		if brackets, keys = "{}", v.AsDict().Keys; w.sorted {
			keys = slices.Sorted(slices.Values(keys))
		}
	}
	if err := s.spend(length(v), 2*(len(w.comma)+len(w.colon)+max(w.indent, 0)*(depth+1))); err != nil {
		return err
	}
	w.out.WriteByte(brackets[0])
	for i := range length(v) {
		if i > 0 {
			w.out.WriteString(w.comma)
		}
		w.newLine(depth + 1)
		var item jinja.Value
		if v.IsDict() {
			w.out.WriteString(jsontree.Quote(keys[i]) + w.colon)
			item = v.AsDict().Data[keys[i]]
		} else {
			item = v.AsList().Get(i)
		}
		if err := w.write(s, item, depth+1); err != nil {
			return err
		}
	}
	if length(v) > 0 {
		w.newLine(depth)
	}
	return w.out.WriteByte(brackets[1])
}

func (w *jsonWriter) newLine(depth int) {
	if w.indent >= 0 {
		w.out.WriteString("\n" + strings.Repeat(" ", w.indent*depth))
	}
}

func scalarJSON(v jinja.Value) string {
	switch {
	case v.IsString():
		return jsontree.Quote(v.AsString())
	case v.IsFloat() && math.IsInf(v.AsFloat(), 0):
		return strings.TrimPrefix(text(v), "+") + "inity"
	case v.IsNumber():
		return text(v)
	case v.IsBool():
		return strings.ToLower(text(v))
	}
	return "null"
}

func escapeToASCII(encoded string) string {
	var escaped []byte
	for _, r := range encoded {
		if r <= '~' {
			escaped = append(escaped, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return string(escaped)
}
