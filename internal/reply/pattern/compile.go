package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const maxSource = 16 << 10

// disputedSpace is what ECMAScript or Python takes for white space, and Go does not.
const disputedSpace = `[\v\x1c-\x1f\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}]`

// Compile returns strings in which an ECMAScript pattern finds a match. Where dialects
// disagree, on "." and on white space, it leaves out the characters in dispute.
// Look-aheads may stand directly after a leading ^, and nowhere else.
func Compile(source string, budget *Budget) (*Language, error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("it is longer than the limit of %d KiB", maxSource>>10)
	}
	// A string must match these too, or must not.
	type condition struct {
		source string
		wanted bool
	}
	var conditions []condition
	if strings.Contains(source, `\s`) || strings.Contains(source, `\S`) {
		conditions = append(conditions, condition{disputedSpace, false})
	}
	for strings.HasPrefix(source, "^(?=") || strings.HasPrefix(source, "^(?!") {
		end := groupEnd(source)
		if end < 0 {
			return nil, errors.New("a look-ahead is never closed")
		}
		conditions = append(conditions, condition{"^(?:" + source[len("^(?="):end] + ")", source[len("^(?")] == '='})
		source = "^" + source[end+1:]
		if strings.IndexAny(source, "*+?{") == 1 {
			return nil, errors.New("a look-ahead cannot be repeated")
		}
	}
	language, err := determinise(translate(source), true, budget)
	for i := 0; i < len(conditions) && err == nil; i++ {
		var other *Language
		other, err = determinise(translate(conditions[i].source), conditions[i].wanted, budget)
		if err != nil {
			break
		}
		if !conditions[i].wanted {
			other = other.Not()
		}
		language, err = language.And(other, budget)
	}
	return language, err
}

// groupEnd finds the bracket that closes the first group.
func groupEnd(source string) int {
	depth, inClass := 0, false
	for i := 0; i < len(source); i++ {
		switch c := source[i]; {
		case c == '\\':
			i++
		case c == '[' || c == ']':
			inClass = c == '['
		case c == '(' && !inClass:
			depth++
		case c == ')' && !inClass:
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

var escape = regexp.MustCompile(`\\u[[:xdigit:]]{4}|\\u\{[[:xdigit:]]+\}|\\.`)

// translate respells the escapes that Go writes otherwise.
func translate(source string) string {
	return escape.ReplaceAllStringFunc(source, func(found string) string {
		if digits, ok := strings.CutPrefix(found, `\u`); ok && digits != "" {
			return `\x{` + strings.Trim(digits, "{}") + `}`
		}
		return found
	})
}
