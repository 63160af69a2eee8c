package jacquard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/jacquard/jacquard/internal/check/doctor"
)

// Diagnosis is the report of [Diagnose]. Neither of its forms shows a path.
type Diagnosis struct{ report doctor.Report }

// Healthy reports whether nothing was found.
func (d *Diagnosis) Healthy() bool { return d.report.Healthy }

// String gives the report in Markdown, fit for a bug tracker.
func (d *Diagnosis) String() string { return d.report.String() }

// MarshalJSON gives the report as "jacquard doctor --json" prints it.
func (d *Diagnosis) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // that is the caller's choice
	err := encoder.Encode(&d.report)
	return text.Bytes(), err
}

// Diagnose looks for the reason why a model that is opened with these options gives
// garbage. It reads every tensor, compares the plan with the plain graph, and that with the portable kernels or the CPU,
// past position depth (0 means 1280), and narrows a difference to a feature and a node.
// Progress, if not nil, is told how many positions of each run are done.
func Diagnose(ctx context.Context, ref string, depth int, progress func(task string, done, total int), options ...Option) (_ *Diagnosis, err error) {
	if depth < 0 || depth > maxContext/2 {
		return nil, fmt.Errorf("the depth is %d, but must be from 1 to %d, or 0 for the default", depth, maxContext/2)
	}
	c := newConfig(options)
	d, err := c.draft(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.mapping.Close()) }()
	plan, err := c.place(d.question, d.devices.first(d.question))
	if err != nil {
		return nil, err
	}
	c.announce(plan)
	report, err := doctor.Examine(ctx, doctor.Case{
		Model: d.under(plan), Stored: d.mapping.Stored(), Plan: plan, Processor: d.processor,
		Words: d.words, Depth: cmp.Or(depth, doctor.DefaultDepth), Progress: progress,
		Private: slices.Concat([]string{ref, filepath.Dir(ref), c.matrixFile}, c.overlayFiles()),
	})
	if err != nil {
		return nil, err
	}
	return &Diagnosis{*report}, nil
}
