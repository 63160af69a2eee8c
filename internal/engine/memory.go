package engine

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/diag/bytesize"
)

// Estimate says what Open would need of each device, the plan's own first, and loads nothing.
func Estimate(ctx context.Context, config Config) (needs []plugin.Memory, err error) {
	wirings, graphs, err := wireAll(config)
	if err != nil {
		return nil, err
	}
	loads := config.loads(wirings[0], graphs)
	own, err := estimate(ctx, loads[:1])
	if err != nil || len(loads) == 1 {
		return []plugin.Memory{own}, err
	}
	other, err := estimate(ctx, loads[1:])
	return []plugin.Memory{own, other}, err
}

// estimate adds up loads that are for one device.
func estimate(ctx context.Context, loads []load) (all plugin.Memory, err error) {
	for _, l := range loads {
		backend, wanted, err := l.request(map[string][]string{})
		if err != nil {
			return all, err
		}
		estimator, ok := backend.(plugin.Estimator)
		if !ok {
			return all, fmt.Errorf("the %s back end cannot say what a model needs without loading it", backend.Name())
		}
		need, err := estimator.Estimate(ctx, wanted)
		if err != nil {
			return all, err
		}
		all.Weights, all.Working, all.Cache = all.Weights+need.Weights, all.Working+need.Working, all.Cache+need.Cache
		all.Mapped, all.Available, all.Shared = all.Mapped+need.Mapped, need.Available, need.Shared
	}
	return all, nil
}

// checkShare refuses what a split gives the other device if that cannot hold it all, before anything is uploaded.
// What keeps it from being estimated is left for opening to say.
func checkShare(ctx context.Context, loads []load) error {
	quiet := make([]load, len(loads))
	for i, l := range loads {
		l.Logger = slog.New(slog.DiscardHandler)
		quiet[i] = l
	}
	need, err := estimate(ctx, quiet)
	if err != nil || Total(need) <= need.Available {
		return ctx.Err()
	}
	last := loads[len(loads)-1]
	return fmt.Errorf("%w: the share of the model that is left to the %s needs %s, but this process may use %s; "+
		"use a smaller context (-c), batch (-b) or model", plugin.ErrNoMemory, last.Device.API, Itemise(need, last.Run), bytesize.Text(need.Available))
}

// Total is what a model takes with one sequence that fills the context.
func Total(m plugin.Memory) int64 { return m.Weights + m.Working + m.Cache }

// Itemise words that, with its parts.
func Itemise(m plugin.Memory, run capabilities.Run) string {
	return fmt.Sprintf("%s (weights %s, cache %s, working memory %s for a batch of %d)",
		bytesize.Text(Total(m)), bytesize.Text(m.Weights), bytesize.Text(m.Cache), bytesize.Text(m.Working), run.Batch)
}
