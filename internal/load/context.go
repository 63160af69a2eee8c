package load

import (
	"cmp"
	"context"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
)

// growContext raises a context that the caller left open to what the model was trained for, as far as
// each device's memory allows. A cache takes that only as it fills. Known is as for [planner.estimate].
//
// The plan stays as it is if the model cannot be estimated, or if a rule refuses the longer context.
func (p *planner) growContext(ctx context.Context, device capabilities.Device, plan *resolve.Plan, known *plugin.Memory) *resolve.Plan {
	if p.options.Run.Context > 0 || p.network == nil || p.summarises() || p.devices.absent {
		return plan
	}
	most := min(cmp.Or(p.facts.ShortContext, p.facts.Context), maxContext) // so that free memory never sways the logits
	if most <= p.run.Context {
		return plan
	}
	longest := func(most int, known *plugin.Memory) int {
		return fittingContext(p.leastContext, most, p.options.CacheMemory, func(tokens int) ([]plugin.Memory, error) {
			needs, err := p.estimate(ctx, plan, tokens, known)
			if err == nil && p.mayFit(plan) {
				needs[0].Available -= marginOf(plan, needs[0].Available)
			}
			return needs, err
		})
	}
	if known != nil {
		most = longest(most, known)
	}
	p.run.Context = longest(most, nil)
	grown, err := p.guardedPlan(device)
	if err != nil || isAdmitted(plan) && !isAdmitted(grown) && device != p.devices.lastResort {
		p.run.Context = p.leastContext
		return plan
	}
	return grown
}

// fittingContext is most, or else a multiple of least, at which one full sequence and the working memory take at most half
// of what the weights leave. The sequence also stays within cacheLimit, if that is not 0. It is least if none fits.
func fittingContext(least, most int, cacheLimit int64, estimate func(tokens int) ([]plugin.Memory, error)) int {
	for tokens := most; tokens > least; {
		needs, err := estimate(tokens)
		share := 1.0
		if err != nil { // as when a GPU has no buffer so large
			share = 0.5
		}
		for _, need := range needs {
			room := (need.Available - need.Weights - need.Mapped) / 2
			share = min(share, float64(room)/float64(need.Working+need.Cache))
			if cacheLimit > 0 {
				share = min(share, float64(cacheLimit)/float64(need.Cache))
			}
		}
		if share >= 1 {
			return tokens
		}
		// Some memory does not shrink with the context, so this may take a few rounds.
		tokens = int(float64(tokens)*share) / least * least
	}
	return least
}
