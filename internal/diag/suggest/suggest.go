// Package suggest finds the name that someone probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

const (
	// maxLength keeps the comparison, which is quadratic, away from long input.
	maxLength = 128
	// maxListed is the most choices that a hint spells out.
	maxListed = 16
)

// Within returns the choice that is the fewest edits from name, ignoring letter
// case, or "" if each takes more than edits. Ties go to the first in the alphabet.
func Within(name string, choices []string, edits int) string {
	best := ""
	if len(name) > maxLength {
		return best
	}
	name = strings.ToLower(name)
	for _, choice := range choices {
		if len(choice) > maxLength || max(len(choice)-len(name), len(name)-len(choice)) > edits {
			continue
		}
		d := levenshtein.Distance(name, strings.ToLower(choice), nil)
		if d < edits || d == edits && (best == "" || choice < best) {
			best, edits = choice, d
		}
	}
	return best
}

// Nearest is Within, with as many edits as a slip in a name of that length explains.
func Nearest(name string, choices []string) string {
	return Within(name, choices, min(len(name)/2, max(2, len(name)/4)))
}

// Hint is a sentence that offers the nearest choice, or else lists the choices.
func Hint(name string, choices []string) string {
	if near := Nearest(name, choices); near != "" {
		return fmt.Sprintf("Did you mean %q?", near)
	}
	if len(choices) == 0 {
		return "There are none to choose from."
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(choices)))
	if extra := len(sorted) - maxListed; extra > 0 {
		return fmt.Sprintf("Choose from %s and %d more.", strings.Join(sorted[:maxListed], ", "), extra)
	}
	return "Choose from " + strings.Join(sorted, ", ") + "."
}
