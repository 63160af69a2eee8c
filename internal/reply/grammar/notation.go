package grammar

import (
	"strings"

	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// Notation is a way to write an [Object]. The zero value is JSON. Its texts are as rules read them.
type Notation struct {
	// Quote, unless empty, goes around strings, which then have no escapes. Keys stand bare if they can.
	Quote string

	// The tags, unless empty, take the place of the braces and commas. Each member ends its line.
	KeyOpen, KeyClose, ValueOpen, ValueClose string
	// Loose makes that line break optional, and allows one after the key.
	Loose bool
	// IsString and IsOther, unless empty, go before a tagged value to say which it is.
	IsString, IsOther string
}

// Tagged reports whether the notation has tags.
func (n Notation) Tagged() bool { return n.KeyOpen != "" }

// WithTokens returns the notation with each marker in it written as its token.
func (n Notation) WithTokens(m Markers) Notation {
	for _, text := range []*string{&n.Quote, &n.KeyOpen, &n.KeyClose, &n.ValueOpen, &n.ValueClose} {
		*text = m.Spell(*text)
	}
	return n
}

// KeyEnd is the text that a key cannot hold, since that would end it. JSON has none.
func (n Notation) KeyEnd() string { return n.Quote + n.KeyClose }

// CanWrite reports whether a key would be read back as it is.
func (n Notation) CanWrite(key string) bool {
	end := n.KeyEnd()
	return end == "" || strings.Index(key+end, end) == len(key)
}

// Key is the text that comes before a value.
func (n Notation) Key(name string) string {
	switch {
	case n.Tagged():
		return n.KeyOpen + name + n.KeyClose
	case n.Quote == "":
		return jsontree.Quote(name) + ":"
	case strings.Contains(name, ":") || strings.IndexAny(name, " \t\n}") == 0:
		return n.Quote + name + n.Quote + ":"
	}
	return name + ":"
}

// aroundKey is what goes before and after a key of the model's own choosing.
func (n Notation) aroundKey() (opening, closing Literal) {
	switch {
	case n.Tagged():
		return Literal(n.KeyOpen), Literal(n.KeyClose)
	case n.Quote == "":
		return `"`, `":`
	}
	return "", ":"
}

// rawKeys reports whether keys have no escapes.
func (n Notation) rawKeys() bool { return n.Tagged() || n.Quote != "" }

// barsFromKey reports whether such a key, of which some has been read, cannot go on with a byte.
func (n Notation) barsFromKey(read string, b byte) bool {
	if n.Quote != "" && (strings.IndexByte(`{}[],"<`, b) >= 0 || b == ' ' && read == "") {
		return true
	}
	return n.rawKeys() && b < ' '
}

// framed pushes a value and what goes around it.
func (n Notation) framed(value Rule, rest *stack) *stack {
	switch {
	case !n.Tagged():
		return push(Gap{}, push(value, rest))
	case n.Loose:
		lineBreak := run{"\n", 1}
		return push(lineBreak, push(Literal(n.ValueOpen), push(value, push(Literal(n.ValueClose), push(lineBreak, rest)))))
	}
	return push(Literal(n.ValueOpen), push(value, push(Literal(n.ValueClose+"\n"), rest)))
}
