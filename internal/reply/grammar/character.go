package grammar

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// JSON's short escapes, and what they stand for.
const escapeLetters, escapedBytes = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

// neededEscapes is the characters that cannot do without a short escape.
const neededEscapes = "\"\\\b\f\n\r\t"

// Surrogates are no characters, and cannot be written.
const firstSurrogate, lastSurrogate = 0xd800, 0xdfff

// character is one that is being read, as UTF-8 or as an escape. The zero value is before its first byte.
type character struct {
	size, left int // bytes read, and the fewest still to come
	escaped    bool
	bits       rune // those read, in their place
	low, high  rune // what it can still turn out to be
}

// read takes the next byte. Raw text has no escapes, and needs none.
func (c character) read(b byte, raw bool) (character, bool) {
	c.size++
	least := c.low
	width := 6 // bits in each byte to come
	switch {
	case c.size == 1 && b == '\\' && !raw:
		return character{size: 1, left: 1, escaped: true, high: 0xffff}, true
	case c.size == 1 && b < utf8.RuneSelf:
		return character{size: 1, low: rune(b), high: rune(b)}, raw || b >= ' ' && b != '"'
	case c.size == 1 && b&0xe0 == 0xc0:
		c.left, c.bits, least = 1, rune(b&0x1f)<<6, 0x80
	case c.size == 1 && b&0xf0 == 0xe0:
		c.left, c.bits, least = 2, rune(b&0x0f)<<12, 0x800
	case c.size == 1 && b&0xf8 == 0xf0:
		c.left, c.bits, least = 3, rune(b&0x07)<<18, 0x10000
	case c.size > 1 && !c.escaped && b&0xc0 == 0x80:
		c.left--
		c.bits |= rune(b&0x3f) << (6 * c.left)
	case !c.escaped:
		return c, false
	case c.size == 2 && b == 'u':
		c.left, width = 4, 4
	case c.size == 2:
		i := strings.IndexByte(escapeLetters, b)
		r := rune(escapedBytes[max(i, 0)])
		return character{size: 2, low: r, high: r}, i >= 0
	default:
		digit := strings.IndexByte("0123456789abcdefABCDEF", b)
		if digit < 0 {
			return c, false
		} else if digit > 15 {
			digit -= 6
		}
		c.left, width = c.left-1, 4
		c.bits |= rune(digit) << (4 * c.left)
	}
	c.low, c.high = max(c.bits, least), min(c.bits|(1<<(width*c.left)-1), unicode.MaxRune)
	return c, writable(c.low, c.high)
}

// writable reports whether a range has any character.
func writable(low, high rune) bool {
	return low <= high && (low < firstSurrogate || high > lastSurrogate)
}
