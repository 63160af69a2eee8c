package load

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/engine"
)

// share is how a GPU and the processor divide a model. The zero value gives the GPU all of it.
type share struct {
	// lastLayers and cpuExperts are as in a plan.
	lastLayers, cpuExperts int
	// unpredicted leaves out the prediction layer, and nothing else.
	unpredicted bool
}

// askedShare is the one that the options give a GPU, less what would have no effect.
func (p *planner) askedShare() (share, error) {
	s := share{lastLayers: max(0, p.options.GPULayers), cpuExperts: p.options.CPUExperts}
	if p.facts == nil {
		return s, nil
	}
	if s.lastLayers >= p.facts.Layers {
		s.lastLayers = 0
	}
	s.cpuExperts = min(s.cpuExperts, p.facts.Layers)
	first := p.firstLayers(s.lastLayers)
	moves := func(layer int) bool { return first <= layer && layer < s.cpuExperts }
	if s.cpuExperts > 0 && !slices.ContainsFunc(p.expertLayers(), moves) {
		s.cpuExperts = 0
	}
	if s.lastLayers == 0 {
		return s, nil
	}
	return s, p.checkSplit(s.lastLayers)
}

// firstLayers is how many run whole on the processor.
func (p *planner) firstLayers(lastLayers int) int {
	if lastLayers == 0 {
		return 0
	}
	return p.facts.Layers - lastLayers
}

// expertLayers lists those with routed experts. A profile does not say, so there it is all or none.
func (p *planner) expertLayers() []int {
	if p.network != nil {
		return engine.ExpertLayers(p.network)
	}
	_, standIn, err := p.standIn()
	if err == nil && len(engine.ExpertLayers(standIn)) == 0 {
		return nil
	}
	return lo.Range(p.facts.Layers)
}

// planShare makes the plan for a GPU, and within it one for whatever is left to the processor.
func (p *planner) planShare(gpu capabilities.Device, s share) (*resolve.Plan, error) {
	switch {
	case s == share{}:
		return p.resolve(gpu, &p.run)
	case s.unpredicted:
		return p.withoutPrediction("there is no memory for the prediction layer").resolve(gpu, &p.run)
	}
	p = p.withoutPrediction("a prediction layer cannot serve a model that is shared between two devices")
	plan, err := p.resolve(gpu, &p.run)
	if err != nil {
		return plan, err
	}
	plan.LastLayers, plan.CPUExperts = s.lastLayers, s.cpuExperts
	plan.Before, err = p.resolve(p.devices.processor, plan.Run)
	return plan, err
}

// checkSplit refuses to move the boundary unasked: one way may not fit the GPU, and the other may leave it nothing.
func (p *planner) checkSplit(gpuLayers int) error {
	if p.network == nil {
		return nil
	}
	err := engine.CanSplit(p.network, p.facts.Layers-gpuLayers)
	if err == nil {
		return nil
	}
	more := gpuLayers + 1
	for more < p.facts.Layers && engine.CanSplit(p.network, p.facts.Layers-more) != nil {
		more++
	}
	return fmt.Errorf("the last %d of this model's layers cannot run apart from the others, since %w; -ngl %d would do", gpuLayers, err, more)
}
