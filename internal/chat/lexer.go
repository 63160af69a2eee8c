package chat

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// space is one character of Python's white space.
const space = `[\s\v\x1c-\x1f\x85\pZ]`

// Tokens are kept as they are written, so the first byte tells their kind.
var (
	tokenPattern = regexp.MustCompile(`(?s)^(?:[A-Za-z_]\w*|\d+(?:\.\d+)?|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"` +
		`|\*\*|//|[=!<>]=|[-+*/%~<>=|.,:()\[\]{}])`)
	escape   = regexp.MustCompile(`(?s)\\(?:x\w\w|u\w{4}|U\w{8}|\d{3}|.)`)
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	rawEnd   = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)

	// tagEnds holds the end of each kind of tag, with the white space that it takes.
	tagEnds = map[byte]*regexp.Regexp{
		'{': regexp.MustCompile(`^(?:-\}\}` + space + `*|\}\})`),
		'%': regexp.MustCompile(`^(?:-%\}` + space + `*|\+%\}|%\}\n?)`),
		'#': regexp.MustCompile(`(?s)^.*?(?:-#\}` + space + `*|\+#\}|#\}\n?)`),
	}
)

// lexer cuts a template into text and tags. It applies Jinja's rules for white
// space, with trim_blocks and lstrip_blocks on.
type lexer struct {
	source string
	at     int
	tag    int // where the last tag starts
}

func newLexer(source string) *lexer {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(source, "\ufeff"))
	return &lexer{source: strings.TrimSuffix(source, "\n")}
}

// text reads up to the next tag, or to the end of a raw block, and through the
// tag's opening. kind is '{', '%' or '#' for the tag, or 0 at the end.
func (l *lexer) text(raw bool) (text string, kind byte) {
	start, from := l.at, l.at
	if raw {
		from = len(l.source)
		if end := rawEnd.FindStringIndex(l.source[start:]); end != nil {
			from = start + end[0]
		}
	}
	found := tagStart.FindStringIndex(l.source[from:])
	if found == nil {
		l.at = len(l.source)
		return l.source[start:], 0
	}
	l.tag, l.at = from+found[0], from+found[1]
	text, kind = l.source[start:l.tag], l.source[l.tag+1]
	switch sign := l.source[l.at-1]; {
	case sign == '-':
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	case sign != '+' && kind != '{':
		bare := strings.TrimRightFunc(text, func(r rune) bool { return r != '\n' && unicode.IsSpace(r) })
		if end := start + len(bare); end == 0 || l.source[end-1] == '\n' {
			text = bare
		}
	}
	return text, kind
}

// tokens reads the rest of a tag.
func (l *lexer) tokens(kind byte) (tokens []string) {
	for braces := 0; ; {
		rest := strings.TrimLeftFunc(l.source[l.at:], isSpace)
		l.at = len(l.source) - len(rest)
		if end := tagEnds[kind].FindString(rest); end != "" && braces <= 0 {
			if end == "%}\n" && slices.Equal(tokens, []string{"raw"}) {
				end = "%}" // raw keeps its first newline
			}
			l.at += len(end)
			return tokens
		}
		token := tokenPattern.FindString(rest)
		switch {
		case rest == "" || kind == '#':
			abort("the tag is never closed")
		case token == "":
			abort("unexpected %.20q", rest)
		case token == "{":
			braces++
		case token == "}":
			braces--
		}
		tokens, l.at = append(tokens, token), l.at+len(token)
	}
}

func isString(token string) bool { return token != "" && (token[0] == '\'' || token[0] == '"') }
func isNumber(token string) bool { return token != "" && unicode.IsDigit(rune(token[0])) }
func isName(token string) bool {
	return token != "" && (token[0] == '_' || unicode.IsLetter(rune(token[0])))
}

// unquote reads a string token. As in Python, an unknown escape stays as it is.
func unquote(token string) string {
	return escape.ReplaceAllStringFunc(token[1:len(token)-1], func(escaped string) string {
		if r, _, _, err := strconv.UnquoteChar(escaped, escaped[1]); err == nil {
			return string(r)
		}
		return strings.TrimPrefix(escaped, "\\\n")
	})
}
