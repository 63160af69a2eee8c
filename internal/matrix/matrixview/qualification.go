package matrixview

import (
	"fmt"
	"math"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/qualify"
)

const (
	// An interval is drawn on reach cells to either side of no change, each worth half the margin.
	reach = 8
	ruler = "-4%·····0·····+4%"
)

// Qualification writes a report of jacquard qualify.
func (t Terminal) Qualification(report *qualify.Report) {
	t.fields(0, setupFields(report))
	judged, idle := lo.FilterReject(report.Results, func(r *qualify.Result, _ int) bool { return r.Verdict != qualify.NotExercised })
	if lo.SomeBy(judged, func(r *qualify.Result) bool { return r.Speed != nil }) {
		t.speeds(judged)
	} else if len(judged) > 0 {
		fmt.Fprintln(t.Out)
		t.table(0, 2, append([][]cell{header("FEATURE", "VERDICT", "EVIDENCE")}, lo.Map(judged, func(r *qualify.Result, _ int) []cell {
			return []cell{say(plain, label(r)), verdictCell(r.Verdict), say(plain, verdictReason(r))}
		})...))
	}
	if len(idle) > 0 {
		t.heading("Verdict: not exercised")
	}
	for _, alike := range lo.PartitionBy(idle, func(r *qualify.Result) string { return r.Note }) {
		t.print(2, say(plain, strings.Join(lo.Map(alike, func(r *qualify.Result, _ int) string { return label(r) }), ", ")))
		t.print(4, say(faint, alike[0].Note))
	}
	if len(report.Unable) > 0 {
		t.heading("Left out")
		t.fields(2, lo.Map(report.Unable, func(u qualify.Unable, _ int) field { return field{u.Feature, u.Reason} }))
	}
	for _, remark := range remarks(report) {
		fmt.Fprintln(t.Out)
		t.print(0, say(plain, remark))
	}
}

// speeds writes a row for each group, and then what each verdict rests on.
func (t Terminal) speeds(results []*qualify.Result) {
	rows := [][]cell{header("FEATURE", "VERDICT", "PHASE", "SPEED (95% INTERVAL)", ruler)}
	var details []field
	for _, group := range grouped(results) {
		row := []cell{nil, verdictCell(group[0].Verdict), nil, nil, nil}
		for _, r := range group {
			row[0], details = append(row[0], span{label(r), plain}), append(details, field{label(r), verdictReason(r)})
		}
		for _, p := range paces(group[0].Speed) {
			for i, text := range []string{p.phase, p.String(), draw(p.Interval)} {
				row[2+i] = append(row[2+i], span{text, lo.Ternary(p.Calls > 0, plain, faint)})
			}
		}
		rows = append(rows, row)
		if group[0].Speed != nil {
			details = append(details, field{"", timing(group[0])})
		}
	}
	fmt.Fprintln(t.Out)
	t.table(0, 0, rows)
	t.heading("Evidence")
	t.fields(2, details)
}

// QualificationMarkdown is the report for a pull request. command is the line that made it.
func QualificationMarkdown(report *qualify.Report, command string) string {
	var b strings.Builder
	for _, f := range append(setupFields(report), field{"Command", command}) {
		fmt.Fprintf(&b, "- **%s:** %s\n", f.Label, escape(f.Text))
	}
	b.WriteString("\n| Feature | Verdict | Decode (95% interval) | Prefill (95% interval) | Peak memory | Evidence |\n|---|---|---|---|---|---|\n")
	for _, r := range report.Results {
		cells := []string{label(r), string(r.Verdict), "", "", "", verdictReason(r)}
		if s := r.Speed; s != nil {
			cells[2], cells[3], cells[4] = s.Decode.String(), s.Prefill.String(), s.Memory()
		}
		fmt.Fprintf(&b, "| %s |\n", strings.Join(lo.Map(cells, func(c string, _ int) string { return escape(c) }), " | "))
	}
	for _, remark := range remarks(report) {
		fmt.Fprintf(&b, "\n%s\n", escape(remark))
	}
	return b.String()
}

func setupFields(report *qualify.Report) []field {
	d, m, run := report.Device, report.Model, report.Run
	fields := []field{
		{"Device", join("; ", report.Machine(), d.Family+" on "+d.API, d.Driver)},
		{"Model", join("; ", m.Name+lo.Ternary(m.Random, " (small and random)", ""), m.Architecture, strings.Join(m.WeightTypes, ", "), "sha256 "+m.SHA256)},
		{"Run", fmt.Sprintf("%s; depth %d, batch %d, %s keys, %s values", report.Date, report.Depth, run.Batch, run.CacheTypeK, run.CacheTypeV)},
	}
	if b := report.Backend; b != nil {
		fields = append(fields, field{"Back end", fmt.Sprintf("%s against the CPU: %s", b.Verdict, b.Note)})
	}
	return fields
}

// grouped puts the results that were timed as one side by side.
func grouped(results []*qualify.Result) [][]*qualify.Result {
	return lo.PartitionBy(results, func(r *qualify.Result) any { return lo.Ternary[any](r.Speed != nil, r.Speed, r) })
}

func label(r *qualify.Result) string { return lo.CoalesceOrEmpty(r.Setting, r.Feature) }

func verdictCell(v qualify.Verdict) cell {
	switch {
	case v.Passes():
		return say(green, string(v))
	case v == qualify.Inconclusive:
		return say(yellow, string(v))
	}
	return say(red, string(v))
}

// verdictReason gives the reason for a verdict, and the proof that the arms differed.
func verdictReason(r *qualify.Result) string {
	if r.On == nil {
		return r.Note
	}
	return join("; ", r.Note, r.Correctness(), fmt.Sprintf("%d calls in decode and %d in %s prefill, against %d with it off",
		r.On.DecodeCalls, r.On.PrefillCalls, r.Prefill, r.Off.DecodeCalls+r.Off.PrefillCalls))
}

type namedPace struct {
	phase string
	qualify.Pace
}

func paces(s *qualify.Speed) []namedPace {
	if s == nil {
		return nil
	}
	return []namedPace{{"decode", s.Decode}, {"prefill", s.Prefill}}
}

func timing(r *qualify.Result) string {
	return join("; ", append(lo.Map(paces(r.Speed), func(p namedPace, _ int) string {
		text := fmt.Sprintf("%s %.1f to %.1f tokens/s in %d %s", p.phase, p.Off, p.On, p.Rounds, lo.Ternary(p.Rounds == 1, "round", "rounds"))
		if p.Calls == 0 {
			text += ", where it does not act"
		}
		return text
	}), labelled("peak memory ", r.Speed.Memory()))...)
}

// draw shows an interval against the ruler. An arrow is an end that lies beyond it.
func draw(i qualify.Interval) string {
	cells := []rune("······┊·│·┊······")
	at := func(ratio float64) int { return reach + int(math.Round((ratio-1)/(qualify.Margin/2))) }
	low, high := -1, len(cells)
	if i.Bounded() {
		low, high = at(i.Low), at(i.High)
	}
	for c := max(0, low); c <= min(high, 2*reach); c++ {
		cells[c] = lo.Ternary(c == reach, '┿', '━')
	}
	if low < 0 {
		cells[0] = '◀'
	}
	if high > 2*reach {
		cells[2*reach] = '▶'
	}
	if c := at(i.Ratio); c >= 0 && c <= 2*reach {
		cells[c] = '●'
	}
	return string(cells)
}

// remarks are what a reader needs in order not to be misled.
func remarks(report *qualify.Report) (list []string) {
	if report.Untimed != "" {
		list = append(list, "Nothing was timed: "+report.Untimed+".")
	}
	if report.Backend != nil && report.Unfit() != "" {
		list = append(list, "This neither admits nor bars the back end: "+report.Unfit()+".")
	}
	var drifts, overlaps []string
	undecided := false
	for _, group := range grouped(report.Results) {
		r := group[0]
		if r.Group != nil {
			list = append(list, strings.Join(r.Group, ", ")+" gate the same work, so they were timed as one.")
		}
		for _, p := range paces(r.Speed) {
			if p.Drift != 0 {
				drifts = append(drifts, fmt.Sprintf("%s in the %s of %s", qualify.Change(p.Drift), p.phase, label(r)))
			}
		}
		undecided = undecided || r.Speed != nil && r.Verdict == qualify.Inconclusive && r.Note == ""
	}
	for _, r := range report.Results {
		for _, other := range r.Overlaps {
			if r.Speed != nil && r.Feature < other {
				overlaps = append(overlaps, r.Feature+" and "+other)
			}
		}
	}
	if len(overlaps) > 0 {
		list = append(list, "These take some of the same nodes, so their gains do not add up: "+strings.Join(overlaps, "; ")+".")
	}
	if len(drifts) > 0 {
		list = append(list, "The machine's speed drifted: "+strings.Join(drifts, ", ")+". The intervals allow for that; if it is heat, --cool-down may narrow them.")
	}
	if undecided {
		list = append(list, "The time ran out before every interval decided. Name the inconclusive features, raise --budget, or stop other work.")
	}
	if report.Best != "" {
		list = append(list, "The best is "+report.Best+labelled(", but the intervals do not tell it from ", strings.Join(report.Tied, ", "))+".")
	} else if len(report.Results) > 0 && report.Results[0].Setting != "" {
		list = append(list, "No value was faster or neutral, so none is best.")
	}
	return append(list, report.Warnings...)
}
