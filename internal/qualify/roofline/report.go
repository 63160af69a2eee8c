package roofline

import (
	"cmp"
	"slices"
	"time"

	"github.com/jacquard/jacquard/core/plugin"
)

// Line is some work, set against the limits.
type Line struct {
	Name string `json:"name"`
	plugin.Work
	// Bound is the limit that would take longer over it, "memory" or "arithmetic", and Share is that
	// time as a part of the time taken. Bound is empty if no work was counted.
	Bound string  `json:"bound"`
	Share float64 `json:"share"`
}

// Report is one test: the whole, and each kind of operation, the slowest first.
type Report struct {
	Limits Limits `json:"limits"`
	Line
	Operations []Line `json:"operations"`
}

// Report sets a profile against the limits. Elapsed includes the time between steps, which no operation has.
func (l Limits) Report(profile map[string]plugin.Work, elapsed time.Duration) *Report {
	var whole plugin.Work
	var lines []Line
	for name, work := range profile {
		if work != (plugin.Work{}) {
			whole, lines = whole.Plus(work), append(lines, l.line(name, work))
		}
	}
	slices.SortFunc(lines, func(a, b Line) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name)) })
	whole.Time = elapsed
	return &Report{l, l.line("all", whole), lines}
}

func (l Limits) line(name string, work plugin.Work) Line {
	reading, multiplying := float64(work.Bytes)/l.Bytes, float64(work.Integers)/l.Integers+float64(work.Floats)/l.Floats
	switch seconds := work.Time.Seconds(); {
	case reading+multiplying == 0 || seconds == 0:
		return Line{Name: name, Work: work}
	case reading > multiplying:
		return Line{name, work, "memory", reading / seconds}
	default:
		return Line{name, work, "arithmetic", multiplying / seconds}
	}
}
