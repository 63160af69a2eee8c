package doctor

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/sys/version"
)

// Report is fit for a public bug tracker: it names no file, and holds no text of the user's.
type Report struct {
	// Healthy means that there are no findings.
	Healthy        bool            `json:"healthy"`
	Findings       []Finding       `json:"findings"`
	Checks         []Check         `json:"checks"`
	Approximations []Approximation `json:"approximations"`
	Notes          []string        `json:"notes"`

	Build  version.Build      `json:"build"`
	Device resolve.Device     `json:"device"`
	Model  capabilities.Model `json:"model"`
	Run    capabilities.Run   `json:"run"`
	Depth  int                `json:"depth"`
	// Features lists those that are on.
	Features []Feature `json:"features"`
}

// Kind is what sort of thing is wrong.
type Kind string

// The kinds of finding.
const (
	// DamagedFile is tensors that hold what no trained model does.
	DamagedFile Kind = "file"
	// FeatureFault is a feature that fails, or differs by more than it may.
	FeatureFault Kind = "feature"
	// KernelFault is a fast kernel of the plain graph that differs from its portable twin.
	KernelFault Kind = "kernel"
	// DeviceFault is a plain graph on a GPU that fails, or strays from the CPU's.
	DeviceFault Kind = "device"
	// NotFinite is logits that are not numbers.
	NotFinite Kind = "not_finite"
	// Harmful is an approximate feature that works as it should, and ruins the output.
	Harmful Kind = "approximation"
)

// What a check ran on.
const (
	onModel     = "the model"
	onLayers    = "one layer of each kind"
	onMiniature = "the miniature"
)

// Finding is one thing that is wrong.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Feature string `json:"feature,omitempty"`
	// With names the other features that must be on for the fault to show.
	With []string `json:"with,omitempty"`
	On   string   `json:"on"`
	*crosscheck.Difference
	// Tensors names the first few that are damaged.
	Tensors []Damage `json:"tensors,omitempty"`
	// Switch avoids it. There is none for a damaged model.
	Switch string `json:"switch,omitempty"`
	// SelfCheck says that opening the model turns the feature off anyway.
	SelfCheck bool `json:"caught_by_self_check"`
}

// Outcome is how a check ended.
type Outcome string

// The outcomes.
const (
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
	Skipped Outcome = "skipped"
)

// Check is one comparison.
type Check struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
}

// Approximation is the difference that an approximate feature is expected to make, on its own.
type Approximation struct {
	Feature string `json:"feature"`
	// KL is the mean divergence from the plain graph over so many Positions.
	KL           float64 `json:"kl"`
	TopAgreement float64 `json:"top_agreement"`
	Positions    int     `json:"positions"`
	Switch       string  `json:"switch"`
}

// Feature is one that the plan has on. The reason is left out, since it may quote an overlay.
type Feature struct {
	Name      string        `json:"name"`
	Revision  int           `json:"revision"`
	DecidedBy resolve.Level `json:"decided_by"`
	Params    plugin.Params `json:"params"`
}

func newReport(c Case) *Report {
	r := &Report{
		Findings: []Finding{}, Approximations: []Approximation{}, Notes: []string{}, Features: []Feature{},
		Build:  version.Running(),
		Device: c.Plan.Device, Model: *c.Plan.Model, Run: *c.Plan.Run, Depth: c.Depth,
	}
	for _, f := range c.Registry.Features() {
		spec := f.Spec()
		if params, on := c.Plan.Active(spec.Name); on {
			d, _ := lo.Find(c.Plan.Decisions, func(d resolve.Decision) bool { return d.Feature == spec.Name })
			r.Features = append(r.Features, Feature{spec.Name, spec.Revision, d.DecidedBy, params})
		}
	}
	return r
}

func (r *Report) check(name string, outcome Outcome, detail string) {
	r.Checks = append(r.Checks, Check{name, outcome, detail})
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}
