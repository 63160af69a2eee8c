package resolve

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/matrix"
)

// DeviceTrial is what this machine has shown of a GPU that no rule admits or bars. It verifies nothing.
type DeviceTrial struct {
	// Device is a name for --device. It is a back end's alone if the driver could not list its devices.
	Device  string       `json:"device"`
	Outcome TrialOutcome `json:"outcome"`
	Reason  string       `json:"reason"`
	// Speedup is the CPU's time over the GPU's, if both were timed.
	Speedup float64 `json:"speedup,omitempty"`
	// SplitSpeedup is the same with all routed experts on the CPU, if it is faster and the model has any.
	SplitSpeedup float64    `json:"split_speedup,omitempty"`
	Fallbacks    []Fallback `json:"fallbacks,omitempty"`
	// File remembers the outcome, if one does. Deleting it brings a new trial.
	File string `json:"file,omitempty"`
}

// TrialOutcome is how a trial ended.
type TrialOutcome string

// The outcomes. Only a GPU that is faster is taken.
const (
	TrialDue     TrialOutcome = "due"
	TrialFaster  TrialOutcome = "faster"
	TrialSlower  TrialOutcome = "slower"
	TrialFailed  TrialOutcome = "failed"
	TrialCrashed TrialOutcome = "crashed"
	TrialHung    TrialOutcome = "hung"
	// TrialUnavailable is for a trial that could not be held, as on a GPU whose memory is taken.
	TrialUnavailable TrialOutcome = "unavailable"
)

// Fallback is a feature that failed a check, or lost a race.
type Fallback struct {
	Feature string `json:"feature"`
	Reason  string `json:"reason"`
	// Portable says that it stays on, in its portable variant.
	Portable bool `json:"portable,omitempty"`
	// Slower says that it is right, but slower than the plain kernels. That overrules only an untested rule of the matrix itself.
	Slower bool `json:"slower,omitempty"`
}

// variantParam is the parameter that chooses among a feature's kernels. Its default in the feature's Spec is the portable one.
const variantParam = "variant"

// variantError is the failure of a variant, and not of the whole feature.
type variantError struct{ error }

func failedInVariant(failure error) bool {
	_, is := errors.AsType[variantError](failure)
	return is
}

// FallBack returns the plan that holds once a feature's kernels have failed a check. The feature
// takes its portable variant, which is yet to be checked. If it has that already, this is [Plan.Without].
func (p *Plan) FallBack(name string, failure error) *Plan {
	params, _ := p.Active(name)
	portable, varies := lo.FromPtr(p.resolver.byName[strings.ToLower(name)]).spec.Params[variantParam]
	if varies && params[variantParam] != portable {
		revised := p.Without(name, variantError{fmt.Errorf("its variant %v failed its self-check: %w", params[variantParam], failure)})
		if _, on := revised.Active(name); on {
			return revised
		}
	}
	return p.Without(name, failure)
}

// Fallbacks lists the features that have failed a check.
func (p *Plan) Fallbacks() (list []Fallback) {
	for _, f := range p.resolver.features {
		if failure := p.failed[f]; failure != nil {
			list = append(list, Fallback{Feature: f.Name, Reason: failure.Error(), Portable: failedInVariant(failure)})
		}
	}
	return list
}

func (request Request) trialOf(device capabilities.Device) (DeviceTrial, bool) {
	i := slices.IndexFunc(request.Trials, func(t DeviceTrial) bool { return t.Device == matrix.DeviceName(device) })
	if i < 0 {
		return DeviceTrial{}, false
	}
	return request.Trials[i], true
}

// failedInTrial gives the failures that the trial of a request's device found.
func (r *Resolver) failedInTrial(request Request) map[*feature]error {
	trial, _ := request.trialOf(request.Device)
	failed := map[*feature]error{}
	for _, fallback := range trial.Fallbacks {
		failure := errors.New(fallback.Reason)
		if fallback.Portable {
			failure = variantError{failure}
		}
		if f := r.byName[strings.ToLower(fallback.Feature)]; f != nil && !fallback.Slower {
			failed[f] = failure
		}
	}
	return failed
}

// outrun says why a trial overrules the rule that turns a feature on, or is empty.
func (p *Plan) outrun(v *verdict) string {
	if v.cited == nil || !v.cited.Enabled || v.cited.Overlay > 0 || v.cited.Status != matrix.Untested {
		return ""
	}
	trial, _ := p.request.trialOf(p.request.Device)
	lost, _ := lo.Find(trial.Fallbacks, func(f Fallback) bool { return f.Slower && strings.EqualFold(f.Feature, v.Feature) })
	return lost.Reason
}

// takePortable gives a feature whose variant failed the portable one.
func (v *verdict) takePortable(failure error) {
	if portable, varies := v.feature.spec.Params[variantParam]; varies && failedInVariant(failure) {
		v.Params[variantParam], v.origins[variantParam] = portable, "the self-check"
		v.warnings = append(v.warnings, fmt.Sprintf("%s: in its variant %v, since %v", v.Feature, portable, failure))
	}
}
