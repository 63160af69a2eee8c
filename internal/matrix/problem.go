package matrix

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/mitchellh/go-wordwrap"

	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/diag/suggest"
)

const (
	// maxProblems ends the report on a file that is not a matrix at all.
	maxProblems = 200
	// excerptBytes is how much of a long line is shown on each side of a problem.
	excerptBytes = 72
	maxMessage   = 600
	wrapColumn   = 96
)

// Problem is a mistake in a matrix, or a finding of lint. Its text is safe to print.
type Problem struct {
	// Check names the lint check that found it. It is empty for a mistake that
	// stops the matrix from loading.
	Check   string `json:"check,omitempty"`
	Summary string `json:"summary"`
	// Detail gives the cure.
	Detail string `json:"detail,omitempty"`
	File   string `json:"file"`
	// Line counts from 1, and is 0 for a problem with the file as a whole.
	Line int `json:"line,omitempty"`

	// The source line: before, in and after the part at fault.
	before, subject, after string
}

// String gives the problem on one line.
func (p Problem) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s: %s. %s", p.place(), p.Summary, p.Detail))
}

func (p Problem) place() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Problems is everything that is wrong, in the order of the source.
type Problems []Problem //nolint:errname // it is also what a successful Lint returns

// Error shows each problem with its source line.
func (ps Problems) Error() string {
	var b strings.Builder
	for _, p := range ps {
		fmt.Fprintf(&b, "%s: %s", p.place(), p.Summary)
		if p.Check != "" {
			fmt.Fprintf(&b, " [%s]", p.Check)
		}
		if p.Line > 0 {
			number := strconv.Itoa(p.Line)
			fmt.Fprintf(&b, "\n  %s | %s%s%s\n  %*s | %*s%s", number, p.before, p.subject, p.after, len(number), "",
				utf8.RuneCountInString(p.before), "", strings.Repeat("^", max(1, utf8.RuneCountInString(p.subject))))
		}
		for line := range strings.Lines(wordwrap.WrapString(p.Detail, wrapColumn)) {
			b.WriteString("\n  " + strings.TrimSuffix(line, "\n"))
		}
		b.WriteString("\n\n")
	}
	return strings.TrimRight(b.String(), "\n")
}

// report gathers the problems of a matrix.
type report struct {
	m        *Matrix
	problems Problems
}

func (r *report) full() bool { return len(r.problems) > maxProblems }

func (r *report) add(check string, at hcl.Range, summary, detail string) {
	if r.full() {
		return
	}
	if len(r.problems) == maxProblems {
		summary, detail = "Too many problems", fmt.Sprintf("The report stops after %d.", maxProblems)
	}
	clean := func(s string) string { return printable.Line(printable.Clip(s, maxMessage)) }
	p := Problem{Check: check, Summary: clean(summary), Detail: clean(detail), File: clean(at.Filename), Line: at.Start.Line}
	if text := r.m.texts[at.Filename]; p.Line > 0 && at.Start.Byte <= len(text) {
		start := at.Start.Byte
		before := text[max(0, start-excerptBytes):start]
		rest, _, _ := bytes.Cut(text[start:min(len(text), start+excerptBytes)], []byte("\n"))
		width := max(0, min(len(rest), at.End.Byte-start))
		p.before = clean(string(before[bytes.LastIndexByte(before, '\n')+1:]))
		p.subject, p.after = clean(string(rest[:width])), clean(string(rest[width:]))
	}
	r.problems = append(r.problems, p)
}

// fail reports a mistake that stops the matrix from loading.
func (r *report) fail(at hcl.Range, summary, detail string) { r.add("", at, summary, detail) }

// unknown reports a name that is not among the choices.
func (r *report) unknown(at hcl.Range, kind, name string, choices ...[]string) {
	if !r.full() {
		r.fail(at, fmt.Sprintf("Unknown %s %q", kind, name), suggest.Hint(name, slices.Concat(choices...)))
	}
}

func (r *report) sorted() Problems {
	rank := map[string]int{}
	for i, s := range r.m.sources {
		rank[s.Name] = i
	}
	slices.SortStableFunc(r.problems[:min(len(r.problems), maxProblems)], func(a, b Problem) int {
		return cmp.Or(cmp.Compare(rank[a.File], rank[b.File]), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return r.problems
}
