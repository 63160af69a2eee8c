package qualify

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/matrix/matrixedit"
)

// Recorded lists the results that have something to add to a matrix.
func (report *Report) Recorded() []*Result {
	return lo.Filter(report.Results, func(r *Result, _ int) bool {
		switch {
		case report.Failure != "", r.passedOver:
			return false
		case r.isSettings:
			return r.Verdict == Faster
		case r.Verdict == Neutral:
			// Accuracy is not traded for nothing.
			return r.Exact || r.wasOn
		}
		return r.Verdict == Faster || r.Verdict == Slower || r.Verdict == Wrong || r.Correct && r.Exact
	})
}

// Findings are what a report adds to a matrix. Of a sweep, that is the best setting
// alone. command gives the command line that repeats a result.
func (report *Report) Findings(command func(*Result) string) (findings []matrixedit.Finding) {
	for _, r := range report.Recorded() {
		f := matrixedit.Finding{Feature: r.Feature, Params: r.Params, Evidence: report.evidence(r, command(r))}
		switch {
		case r.Verdict.Passes():
			f.Status = matrix.Verified
		case r.Verdict == Wrong:
			f.Status, f.Reason = matrix.Regressed, "wrong on "+f.Evidence.Model
		case r.Verdict == Slower:
			f.Status, f.Reason = matrix.Regressed, "slower on "+f.Evidence.Model
		default:
			f.Status, f.Evidence.Verdict = matrix.Untested, "exact"
		}
		run := report.Run
		run.Prefill = r.Prefill
		f.Case = resolve.Request{Device: report.Device.Device, Model: &report.Model.Model, Run: &run}
		// What an approximation costs turns on what the cache has rounded away already.
		if !r.Exact {
			f.Pinned = []string{"run.cache_type_k", "run.cache_type_v"}
		}
		// Speed in exact prefill says nothing of fast prefill, which is the default.
		if report.Run.Prefill == "exact" && r.Speed != nil && r.Prefill == "exact" {
			f.Pinned = append(f.Pinned, "run.prefill")
		}
		findings = append(findings, f)
	}
	return findings
}

func (report *Report) evidence(r *Result, command string) matrix.Evidence {
	e := matrix.Evidence{
		Verdict: string(r.Verdict), Revision: r.Revision, Date: report.Date, Command: command,
		Device: report.Machine(), Driver: report.Device.Driver,
		Model: report.Model.Name + lo.Ternary(report.Model.Random, " (small and random)", ""), ModelSHA256: report.Model.SHA256,
		Figures: map[string]float64{},
	}
	parts := []string{r.Note, r.Correctness()}
	if s := r.Speed; s != nil {
		parts = append(parts, s.String(), fmt.Sprintf("A/A control over %d processes: %s", s.Processes(), s.Controls()), s.Memory())
		e.Figures["depth"], e.Figures["processes"] = float64(report.Depth), float64(s.Processes())
		for _, p := range s.Paces {
			name := lo.Ternary(p.Depth == report.Depth || p.Phase.isReply(), "", "shallow_") + string(p.Phase)
			e.Figures[name+"_ratio"], e.Figures[name+"_control"] = rounded(p.Ratio), rounded(p.Control.Ratio)
		}
	}
	if r.Against != nil {
		parts = append(parts, "against its former values: "+r.Against.String())
	}
	if r.Group != nil {
		parts = append(parts, "on and off with "+strings.Join(lo.Without(r.Group, r.Feature), ", "))
	}
	if r.Quality != nil && report.Padded {
		parts = append(parts, "the text began with generated prose")
	}
	if r.Quality != nil {
		e.Figures["kl_divergence"] = rounded(r.Quality.KL)
	}
	e.Result = strings.Join(lo.Compact(parts), "; ")
	return e
}

// Machine names the device, with how it was used.
func (report *Report) Machine() string {
	d, threads := report.Device, report.Run.Threads
	parts := []string{lo.CoalesceOrEmpty(strings.TrimSpace(d.Name), d.Arch)}
	if d.Emulated {
		parts = append(parts, "emulated")
	}
	if d.API == "cpu" {
		parts = append(parts, fmt.Sprintf("%d %s", threads, lo.Ternary(threads == 1, "thread", "threads")))
	}
	return strings.Join(lo.Compact(parts), ", ")
}

// rounded keeps four digits, and no number too small for a matrix to hold.
func rounded(x float64) float64 {
	x, _ = strconv.ParseFloat(fmt.Sprintf("%.4g", x), 64)
	return lo.Ternary(x < 1e-20, 0, x)
}
