package jacquard

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/jacquard/jacquard/internal/check/doctor"
	"github.com/jacquard/jacquard/internal/load"
)

// Pull downloads hf:OWNER/REPO[@REVISION][:QUANT|/FILE], or the model at a page of the hub, into the Hugging Face cache,
// and returns its path. Unlike [Open], it only warns of one that cannot run here.
// Files that are there already are read, and fetched again if their checksums are wrong.
func Pull(ctx context.Context, ref string, options ...Option) (string, error) {
	return load.Pull(ctx, ref, newConfig(options))
}

// Quantize writes the model ref to the GGUF file out, in the type that
// [WithQuant] names. The file is written whole or not at all, and never over a file of the model.
func Quantize(ctx context.Context, ref, out string, options ...Option) error {
	return load.Quantize(ctx, ref, out, newConfig(options))
}

// Diagnose looks for the reason why a model that is opened with these options gives
// garbage. It reads every tensor, compares the plan with the plain graph, and that with the portable kernels or the CPU,
// past position depth (0 means 1280), and narrows a difference to a feature and a node.
// Progress, if not nil, is told how many positions of each run are done.
func Diagnose(ctx context.Context, ref string, depth int, progress func(task string, done, total int), options ...Option) (*Diagnosis, error) {
	report, err := load.Diagnose(ctx, ref, depth, progress, newConfig(options))
	if err != nil {
		return nil, err
	}
	return &Diagnosis{*report}, nil
}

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
