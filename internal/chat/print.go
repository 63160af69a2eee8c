package chat

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// text is Python's str.
func (s *sandbox) text(v jinja.Value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined():
		return ""
	}
	return s.repr(v)
}

func (s *sandbox) repr(v jinja.Value) string {
	p := printer{sandbox: s, scalar: pythonScalar, comma: ", ", colon: ": ", indent: -1}
	p.write(v, 0)
	return p.out.String()
}

// toJSON is transformers' tojson, which is Python's json.dumps: keys in their order, and no escaping of HTML.
func (s *sandbox) toJSON(v jinja.Value, a arguments) jinja.Value {
	p := printer{sandbox: s, scalar: jsonScalar, json: true, comma: ", ", colon: ": "}
	p.indent, p.sortKeys = integer(a.at(1, "indent"), -1), a.at(3, "sort_keys").IsTruthy()
	if p.indent >= 0 {
		p.comma = ","
	}
	if separators := s.items(a.at(2, "separators")); len(separators) == 2 {
		p.comma, p.colon = s.text(separators[0]), s.text(separators[1])
	}
	p.write(v, 0)
	if a.at(0, "ensure_ascii").IsTruthy() {
		return jinja.NewString(escapeToASCII(p.out.String()))
	}
	return jinja.NewString(p.out.String())
}

// printer writes a value as Python or as JSON.
type printer struct {
	*sandbox
	out            strings.Builder
	scalar         func(jinja.Value) string
	comma, colon   string
	indent         int // negative for one line
	json, sortKeys bool
}

func (p *printer) put(text string) {
	p.spend(len(text), 4) // as print does
	p.fits(p.out.Len() + len(text))
	p.out.WriteString(text)
}

func (p *printer) write(v jinja.Value, depth int) {
	var keys []string
	open, end := "[", "]"
	switch {
	case isNamespace(v):
		abort("a namespace cannot be printed, only its fields")
	case v.IsDict():
		open, end, keys = "{", "}", v.AsDict().Keys
	case !v.IsList():
		p.put(p.scalar(v))
		return
	case !p.json && p.tuples[v.AsList()]:
		open, end = "(", lo.Ternary(length(v) == 1, ",)", ")")
	}
	if p.sortKeys {
		keys = slices.Sorted(slices.Values(keys))
	}
	p.put(open)
	for i := range length(v) {
		if i > 0 {
			p.put(p.comma)
		}
		p.newLine(depth + 1)
		if v.IsDict() {
			p.put(p.scalar(jinja.NewString(keys[i])) + p.colon)
			p.write(v.AsDict().Data[keys[i]], depth+1)
		} else {
			p.write(v.AsList().Get(i), depth+1)
		}
	}
	if length(v) > 0 {
		p.newLine(depth)
	}
	p.put(end)
}

func (p *printer) newLine(depth int) {
	if p.indent >= 0 {
		p.fits(p.indent * depth)
		p.put("\n" + strings.Repeat(" ", p.indent*depth))
	}
}

// Go's escapes are Python's, but for these and the quotes.
var pythonEscapes = strings.NewReplacer(`\\`, `\\`, `\"`, `"`, `\a`, `\x07`, `\b`, `\x08`, `\v`, `\x0b`, `\f`, `\x0c`, `\u00`, `\x`)

func pythonScalar(v jinja.Value) string {
	switch {
	case v.IsString():
		quoted := strconv.Quote(v.AsString())
		inner := pythonEscapes.Replace(quoted[1 : len(quoted)-1])
		if strings.Contains(inner, "'") && !strings.Contains(inner, `"`) {
			return `"` + inner + `"`
		}
		return "'" + strings.ReplaceAll(inner, "'", `\'`) + "'"
	case !v.IsFloat():
		return v.String()
	}
	f := v.AsFloat()
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'e', -1, 64), "+"))
	}
	return strconv.FormatFloat(f, 'f', lo.Ternary(f == math.Trunc(f), 1, -1), 64)
}

func jsonScalar(v jinja.Value) string {
	switch {
	case v.IsString():
		return jsontree.Quote(v.AsString())
	case v.IsNumber():
		return strings.Replace(pythonScalar(v), "inf", "Infinity", 1)
	case v.IsBool():
		return strconv.FormatBool(v.AsBool())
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

// The fields of the two formats, as name, flags with width, precision and conversion. The last choice takes the rest.
var (
	percentField = regexp.MustCompile(`%(?:\(([^()]*)\))?([-+ #0]*\d{0,5})(\.\d{1,5})?([srdioxXeEfgG])|%%?`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{(\w*)(?::([+0]*\d{0,5})(\.\d{1,5})?([doxXeEfgG])|!(r))?\}|\{`)
)

// fill is Python's % on a string, or str.format, by the fields that it looks for.
func (s *sandbox) fill(fields *regexp.Regexp, pattern string, a arguments) jinja.Value {
	s.spend(len(pattern), valueSize)
	next := 0
	filled := fields.ReplaceAllStringFunc(pattern, func(field string) string {
		s.tick()
		if field == "%%" || field == "{{" || field == "}}" {
			return field[1:]
		}
		parts := fields.FindStringSubmatch(field)
		name, flags, precision, verb := parts[1], parts[2], parts[3], strings.Join(parts[4:], "")
		position, err := strconv.Atoi(name)
		if name == "" {
			position, next = next, next+1
		} else if err != nil {
			position = len(a.list)
		}
		if len(field) == 1 || position >= len(a.list) && !a.named.Has(name) {
			abort("the format %.40q has a field that is not supported, or that has no value", pattern)
		}
		return s.print(s.convert(a.at(position, name), flags, precision, verb)).AsString()
	})
	if fields == percentField && next < len(a.list) && !a.list[0].IsDict() {
		abort("the format %.40q has too few fields for its values", pattern)
	}
	return jinja.NewString(filled)
}

func (s *sandbox) convert(v jinja.Value, flags, precision, verb string) string {
	switch {
	case verb == "r":
		return s.convert(jinja.NewString(s.repr(v)), flags, precision, "s")
	case verb == "" || verb == "s":
		return fmt.Sprintf("%"+strings.TrimLeft(flags, "0")+precision+"s", s.text(v))
	case !v.IsNumber() && !v.IsBool():
		abort("the conversion %%%s takes a number", verb)
	case strings.ContainsAny(verb, "dioxX"):
		return fmt.Sprintf("%"+flags+precision+strings.Replace(verb, "i", "d", 1), builtin("int", v).AsInt())
	}
	return fmt.Sprintf("%"+flags+cmp.Or(precision, ".6")+verb, number(v))
}

// strftime formats each directive alone, since to Go the text between them, such
// as the 1 of "Llama 3.1", would be a layout too.
func (s *sandbox) strftime(format string) jinja.Value {
	s.spend(len(format), 8)
	directives := []string{"%%", "%", "%-H", strconv.Itoa(s.now.Hour())}
	for directive, layout := range map[string]string{
		"Y": "2006", "y": "06", "m": "01", "-m": "1", "B": "January", "b": "Jan", "d": "02", "-d": "2", "e": "_2",
		"j": "002", "A": "Monday", "a": "Mon", "H": "15", "I": "03", "-I": "3", "p": "PM", "M": "04", "S": "05",
		"F": time.DateOnly, "T": time.TimeOnly,
	} {
		directives = append(directives, "%"+directive, s.now.Format(layout))
	}
	return jinja.NewString(strings.NewReplacer(directives...).Replace(format))
}
