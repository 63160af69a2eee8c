// Package printable makes text from a file or a driver safe to show.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Line returns s as one line that cannot move a terminal's cursor, change its
// colours or reorder what stands beside it. White space becomes a blank, and
// anything else that does not print is spelt as in Go source.
func Line(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case unicode.IsPrint(r):
			b.WriteRune(r)
		case unicode.IsSpace(r):
			b.WriteByte(' ')
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Clip cuts s to at most n characters, and marks the cut.
func Clip(s string, n int) string {
	count, cut := 0, 0
	for i := range s {
		count++
		if count == n {
			cut = i
		} else if count > n {
			return s[:cut] + "…"
		}
	}
	return s
}
