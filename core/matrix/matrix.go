// Package matrix names what plans and errors say about a matrix. docs/matrix.md describes the language.
package matrix

import "github.com/jacquard/jacquard/internal/matrix"

// Problems is the error for a matrix that does not load, and the result of lint.
type Problems = matrix.Problems //nolint:errname // it is also what a successful Lint returns

// Problem is one mistake: its File and Line, a Summary, and in Detail the cure.
type Problem = matrix.Problem

// Status says whether a rule has been shown to work.
type Status = matrix.Status

// The statuses.
const (
	Verified  = matrix.Verified
	Reported  = matrix.Reported
	Untested  = matrix.Untested
	Regressed = matrix.Regressed
)

// Truth says whether a condition holds.
type Truth = matrix.Truth

// The truths. A condition is Maybe if it turns on facts that were not given.
const (
	Yes   = matrix.Yes
	No    = matrix.No
	Maybe = matrix.Maybe
)
