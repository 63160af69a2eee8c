package load

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sort"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/diag/bytesize"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/matrix"
)

// settle makes the plan that a device is offered: fitted to its memory, or else with as long a context as that allows.
// If the model does not fit at all, the plan comes with the error.
func (p *planner) settle(ctx context.Context, device capabilities.Device) (*resolve.Plan, error) {
	p.run.Context = p.leastContext
	plan, err := p.guardedPlan(device)
	if err != nil {
		return nil, err
	}
	// A model that cannot be estimated keeps its plan, and the steps that follow say what is wrong.
	var whole *plugin.Memory
	if p.mayFit(plan) && (!p.devices.absent || plan.Device.Memory > 0) {
		if needs, err := p.estimate(ctx, plan, p.run.Context, nil); err == nil {
			whole = &needs[0]
		}
	}
	if whole == nil || engine.Total(*whole)+marginOf(plan, whole.Available) <= whole.Available {
		return p.growContext(ctx, device, plan, whole), ctx.Err()
	}
	fitted, err := p.fit(ctx, plan, *whole)
	return cmp.Or(fitted, plan), err
}

// mayFit reports whether a plan's share of the model is ours to choose.
func (p *planner) mayFit(plan *resolve.Plan) bool {
	return plan.Device.API != matrix.CPU && !p.options.Placed && p.network != nil
}

// fit gives the processor the least share of the model that leaves the GPU room for one full sequence and the margin.
// If none leaves the margin, it gives the most that it can.
func (p *planner) fit(ctx context.Context, plan *resolve.Plan, whole plugin.Memory) (*resolve.Plan, error) {
	gpu, margin := plan.Device.Device, marginOf(plan, whole.Available)
	needOf := func(s share, known *plugin.Memory) (plugin.Memory, error) {
		trial, err := p.planShare(gpu, s)
		if err != nil {
			return plugin.Memory{}, err
		}
		needs, err := p.estimate(ctx, trial, p.run.Context, known)
		return lo.FirstOrEmpty(needs), err
	}
	shares := p.shares()
	if p.predicts(plan) {
		shares = slices.Insert(shares, 1, share{unpredicted: true})
	}
	chosen := shares[sort.Search(len(shares)-1, func(i int) bool {
		need, err := needOf(shares[i], &whole)
		return err == nil && engine.Total(need)+margin <= need.Available
	})]
	need, err := needOf(chosen, nil)
	switch {
	case err != nil:
		return nil, err
	case engine.Total(need) > need.Available:
		return nil, fmt.Errorf("%w: even with all that can go to the CPU, the GPU's share needs %s, and %s is free%s; "+
			"use a smaller context (-c) or batch (-b), or --device cpu", plugin.ErrNoMemory, engine.Itemise(need, *plan.Run),
			bytesize.Text(need.Available), lo.Ternary(need.Shared, " in the memory that both use", ""))
	case chosen == share{}:
		return plan, nil
	}
	if err := p.checkGain(plan, chosen); err != nil {
		return nil, err
	}
	fitted, err := p.planShare(gpu, chosen)
	if err != nil {
		return nil, err
	}
	fitted.Fitted = fmt.Sprintf("the model needs %s for a context of %d and a margin of %s, and %s has %s free, so %s",
		bytesize.Text(engine.Total(whole)), p.run.Context, bytesize.Text(margin), matrix.DeviceName(gpu), bytesize.Text(whole.Available), p.describeShare(chosen))
	return fitted, p.refusal(fitted)
}

// checkGain refuses a GPU that only its speed admits, if the experts that it must leave to the CPU take that away.
// Whole layers cannot: those run as they would with no GPU.
func (p *planner) checkGain(plan *resolve.Plan, s share) error {
	t, _ := lo.Find(p.devices.trials, func(t resolve.DeviceTrial) bool { return t.Device == matrix.DeviceName(plan.Device.Device) })
	if s.cpuExperts == 0 || t.SplitSpeedup <= 0 {
		return nil
	}
	layers := p.expertLayers()
	split := float64(lo.CountBy(layers, func(layer int) bool { return layer < s.cpuExperts })) / float64(len(layers))
	if speedup := 1 / (split/t.SplitSpeedup + (1-split)/t.Speedup); speedup <= 1 {
		return fmt.Errorf("it has no room for all of the experts, and by its trial it then has %.2f times the CPU's speed", speedup)
	}
	return nil
}

// marginOf is the memory that fitting leaves free on a plan's GPU.
func marginOf(plan *resolve.Plan, available int64) int64 {
	return min(int64(plan.BackendSettings().Int("margin_mib"))<<20, available/2)
}

// shares lists them all, each leaving the GPU less than the one before: the experts go first, since a token reads only a few of them.
func (p *planner) shares() []share {
	shares, allExperts := []share{{}}, 0
	for _, layer := range p.expertLayers() {
		allExperts = layer + 1
		shares = append(shares, share{cpuExperts: allExperts})
	}
	for first := 1; first < p.facts.Layers; first++ {
		if first >= allExperts {
			allExperts = 0
		}
		if engine.CanSplit(p.network, first) == nil {
			shares = append(shares, share{lastLayers: p.facts.Layers - first, cpuExperts: allExperts})
		}
	}
	return shares
}

// describeShare says what the processor gets, and the flags that ask for the same.
func (p *planner) describeShare(s share) string {
	if s.unpredicted {
		return "its prediction layer is left out; --disable spec_mtp pins that"
	}
	var parts, flags []string
	if s.lastLayers > 0 {
		parts = append(parts, fmt.Sprintf("the first %d of %d layers", p.firstLayers(s.lastLayers), p.facts.Layers))
		flags = append(flags, fmt.Sprint("-ngl ", s.lastLayers))
	}
	switch {
	case s.cpuExperts == 0:
	case s.lastLayers > 0:
		parts = append(parts, "all routed experts")
	default:
		parts = append(parts, fmt.Sprintf("the routed experts of the first %d of %d layers", s.cpuExperts, p.facts.Layers))
	}
	if s.cpuExperts > 0 {
		flags = append(flags, fmt.Sprint("--n-cpu-moe ", s.cpuExperts))
	}
	return fmt.Sprintf("the CPU takes %s; %s pins that", strings.Join(parts, " and "), strings.Join(flags, " "))
}

// estimate says what a plan needs of each device with a context of so many tokens. It outlives a plugin's panic, as the self-check does.
//
// Opening a GPU can take half a second. Given what it said before, this leaves it closed, and so misses the limits on one buffer.
func (p *planner) estimate(ctx context.Context, plan *resolve.Plan, tokens int, known *plugin.Memory) (needs []plugin.Memory, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("compiling the graphs panicked: %v", cause)
		}
	}()
	config := p.engineConfig(plan)
	config.Logger, config.Run.Context, config.Described = slog.New(slog.DiscardHandler), tokens, p.devices.absent || known != nil
	if needs, err = engine.Estimate(ctx, config); err != nil {
		return nil, err
	}
	if known != nil {
		needs[0].Available, needs[0].Shared = known.Available, known.Shared
	}
	if needs[0].Shared && len(needs) > 1 {
		needs[0].Available = max(0, min(needs[0].Available, needs[1].Available-engine.Total(needs[1])))
	}
	return needs, nil
}
