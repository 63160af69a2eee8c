package resolve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/matrix"
)

// CPU is the back end that is taken when the matrix admits no other.
const CPU = "cpu"

// admissionsOf gives every other back end a feature's form, so that its rules are
// tried, explained and compared as a feature's are. They are in the order of preference.
func admissionsOf(m *matrix.Matrix, registry *plugin.Registry) []*feature {
	all := lo.Map(m.Admissions(), func(block *matrix.Feature, _ int) *feature { return &feature{Feature: *block, backend: true} })
	for _, name := range slices.Concat(m.Backends(), lo.Map(registry.Backends(), func(b plugin.Backend, _ int) string { return b.Name() })) {
		all = append(all, &feature{Feature: matrix.Feature{Name: name}, backend: true})
	}
	return lo.Reject(lo.UniqBy(all, func(f *feature) string { return f.Name }), func(f *feature, _ int) bool { return f.Name == CPU })
}

func (r *Resolver) admission(api string) *feature {
	f, _ := lo.Find(r.admissions, func(f *feature) bool { return f.Name == api })
	return f
}

// Backends names the CPU, and then every other back end that the build or the matrix knows, the preferred first.
func (r *Resolver) Backends() []string {
	return append([]string{CPU}, lo.Map(r.admissions, func(f *feature, _ int) string { return f.Name })...)
}

// AdmittedBackends lists the built back ends that some rule admits, the preferred first.
// Choosing a device need load no other's driver.
func (r *Resolver) AdmittedBackends() []string {
	return lo.FilterMap(r.admissions, func(f *feature, _ int) (string, bool) {
		_, missing := r.registry.Backend(f.Name)
		return f.Name, missing == nil && slices.ContainsFunc(f.Rules, func(r *matrix.Rule) bool { return r.Enabled })
	})
}

// Admit decides whether a device may be taken unasked, as [Plan.Admission] does. The model and the run may be nil.
func (r *Resolver) Admit(device capabilities.Device, model *capabilities.Model, run *capabilities.Run) *Decision {
	p := &Plan{resolver: r, request: Request{Device: device, Model: model, Run: run}, switches: &switches{}, verdicts: map[*feature]*verdict{}}
	return p.admit(r.matrix.Facts(device, model, run))
}

func (p *Plan) admit(facts *matrix.Facts) *Decision {
	if f := p.resolver.admission(facts.Device.API); f != nil {
		return &p.decide(f, facts).Decision
	}
	return nil
}

// admissionRequirements are what no rule can waive.
func (p *Plan) admissionRequirements(f *feature, device capabilities.Device) []Requirement {
	backend, missing := p.resolver.registry.Backend(f.Name)
	list := []Requirement{
		requirement(missing == nil, fmt.Sprintf("this build has the %s back end", f.Name), fmt.Sprintf("this build has no %s back end", f.Name)),
		requirement(!device.Emulated, "the device is hardware", "a software device is taken only by name"),
	}
	if selective, ok := backend.(plugin.Selective); ok {
		if err := selective.Supports(device); err != nil {
			list = append(list, Requirement{err.Error(), matrix.No})
		}
	}
	return list
}

// ID is what names a device on the command line, such as cuda:1.
func ID(device capabilities.Device) string {
	return lo.Ternary(device.API == CPU, CPU, fmt.Sprintf("%s:%d", device.API, device.Index))
}

// LibraryEnv names the variable that holds the path of a back end's driver.
func LibraryEnv(api string) string { return "JACQUARD_" + strings.ToUpper(api) + "_LIBRARY" }
