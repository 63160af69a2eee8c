package tokenizer

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	// whiteSpace is what \s means in a tokenizer's pattern. Go's own is ASCII.
	whiteSpace = `\t-\r\x{85}\p{Z}`
	// spaces ends most patterns: a run of white space, less its last character if
	// a word follows. It is the only look-ahead that they need.
	spaces = `\s+(?!\S)|\s+`
)

// splitter cuts text at both ends of each match of a pattern. It uses Go's
// regular expressions, which never backtrack, so no text makes it slow.
type splitter struct {
	pattern *regexp.Regexp // its one group, if any, stands for spaces
}

// newSplitter takes one of this package's own patterns, never one from a file.
func newSplitter(pattern string) splitter {
	return splitter{regexp.MustCompile(goSyntax(pattern))}
}

// goSyntax translates a pattern from the syntax of tokenizer.json.
func goSyntax(pattern string) string {
	return strings.NewReplacer(
		spaces, `([`+whiteSpace+`]+)`,
		`[^\s`, `[^`+whiteSpace,
		`\s`, `[`+whiteSpace+`]`,
	).Replace(pattern)
}

// next returns the first match in text. If there is none, both ends are len(text).
func (s splitter) next(text string) (start, end int) {
	match := s.pattern.FindStringSubmatchIndex(text)
	if match == nil {
		return len(text), len(text)
	}
	start, end = match[0], match[1]
	if isSpaces := len(match) > 2 && match[2] >= 0; isSpaces && end < len(text) {
		if _, last := utf8.DecodeLastRuneInString(text[:end]); end-last > start {
			end -= last
		}
	}
	return start, end
}

// split hands the words of text to emit, for as long as that returns true. Each splitter cuts what those before it left.
func split(text string, splitters []splitter, emit func(word string) bool) bool {
	if text != "" && len(splitters) == 0 {
		return emit(text)
	}
	for text != "" {
		start, end := splitters[0].next(text)
		if !split(text[:start], splitters[1:], emit) || !split(text[start:end], splitters[1:], emit) {
			return false
		}
		text = text[end:]
	}
	return true
}
