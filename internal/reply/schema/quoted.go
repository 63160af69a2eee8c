package schema

import (
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// spellQuoted writes a value in a notation with a quote of its own. It is not ok if a string or a key holds that quote.
func spellQuoted(n grammar.Notation, value any) (text string, ok bool) {
	var parts []string
	add := func(key string, item any) bool {
		part, ok := spellQuoted(n, item)
		parts = append(parts, key+part)
		return ok
	}
	switch v := value.(type) {
	case string:
		return n.Quote + v + n.Quote, n.CanWrite(v)
	case []any:
		ok = lo.EveryBy(v, func(item any) bool { return add("", item) })
		return "[" + strings.Join(parts, ",") + "]", ok
	case *jsontree.Object:
		ok = lo.EveryBy(v.Keys, func(key string) bool { return n.CanWrite(key) && add(n.Key(key), v.Values[key]) })
		return "{" + strings.Join(parts, ",") + "}", ok
	}
	return jsontree.Spell(value), true
}

// quotedToJSON rewrites one of such a notation's texts.
func quotedToJSON(quote, text string) string {
	var out strings.Builder
	var brackets []byte // those that are open
	for atKey := false; ; {
		text = strings.TrimLeft(text, " \t\n")
		if text == "" {
			return out.String()
		}
		var word string
		switch b := text[0]; {
		case strings.HasPrefix(text, quote):
			word, text, _ = strings.Cut(text[len(quote):], quote)
			word, atKey = jsontree.Quote(word), false
		case atKey && b != '}':
			word, text, _ = strings.Cut(text, ":")
			word, atKey = jsontree.Quote(word)+": ", false
		case b == '{' || b == '[':
			word, text, brackets, atKey = text[:1], text[1:], append(brackets, b), b == '{'
		case b == '}' || b == ']':
			word, text, brackets, atKey = text[:1], text[1:], brackets[:len(brackets)-1], false
		case b == ',' || b == ':':
			word, text, atKey = text[:1]+" ", text[1:], b == ',' && brackets[len(brackets)-1] == '{'
		default:
			end := strings.IndexAny(text, ",]} \n")
			word, text = lo.ValueOr(fromPython, text[:end], text[:end]), text[end:]
		}
		out.WriteString(word)
	}
}
