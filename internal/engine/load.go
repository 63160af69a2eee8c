package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// load is what one device is given.
type load struct {
	Config
	graphs []*graph.Graph
	// rows is the most results that a step asks of it.
	rows int
}

// loads starts with a split's later layers, whose device is the likelier to refuse.
func (c Config) loads(w *Wiring, graphs []*graph.Graph) []load {
	if c.Split == nil {
		return []load{{c, graphs, c.outputs()}}
	}
	first, second := c.parts()
	return []load{{second, graphs, c.outputs()}, {first, w.early.Graphs, c.Run.Batch}}
}

// request asks for the graphs with the kernels that the plans' features bring, and adds their operations to ops.
func (l load) request(ops map[string][]string) (plugin.Backend, plugin.Config, error) {
	config := plugin.Config{
		Device:     l.Device,
		Run:        l.Run,
		Graphs:     l.graphs,
		Outputs:    l.rows,
		Sequences:  min(l.Run.Batch, maxSpans),
		CacheLimit: l.CacheLimit,
		Logger:     l.Logger,
		Progress:   l.Progress,
		Profile:    l.Profile,
	}
	backend, err := l.Registry.Backend(l.Device.API)
	if err != nil {
		return nil, config, err
	}
	for _, f := range l.Registry.Features() {
		spec := f.Spec()
		if !l.uses(spec.Name) {
			continue
		}
		for _, k := range spec.Kernels {
			if k.Backend() == backend.Name() {
				config.Kernels = append(config.Kernels, k)
				ops[spec.Name] = lo.Union(ops[spec.Name], []string{k.Op()})
			}
		}
	}
	return backend, config, nil
}

func (l load) open(ctx context.Context, ops map[string][]string) (plugin.Executor, error) {
	backend, config, err := l.request(ops)
	if err != nil {
		return nil, err
	}
	return backend.Open(ctx, config)
}

// openAll gives one executor for all the loads.
func (e *Engine) openAll(ctx context.Context, loads []load) (plugin.Executor, error) {
	last, err := loads[0].open(ctx, e.ops)
	if err != nil || len(loads) == 1 {
		return last, err
	}
	first, err := loads[1].open(ctx, e.ops)
	if err != nil {
		return nil, errors.Join(err, last.Close())
	}
	w := e.wirings[0]
	given := make([]float32, 0, e.run.Batch*w.early.Graphs[0].Logits.Width)
	return &relay{Executor: last, first: first, graphs: w.Graphs, firstWiring: w.early, given: given}, nil
}

// Estimate says what Open would need of each device, the plan's own first, and loads nothing.
func Estimate(ctx context.Context, config Config) (needs []plugin.Memory, err error) {
	wirings, graphs, err := wireAll(config)
	if err != nil {
		return nil, err
	}
	for _, load := range config.loads(wirings[0], graphs) {
		backend, wanted, err := load.request(map[string][]string{})
		if err != nil {
			return nil, err
		}
		estimator, ok := backend.(plugin.Estimator)
		if !ok {
			return nil, fmt.Errorf("the %s back end cannot say what a model needs without loading it", backend.Name())
		}
		need, err := estimator.Estimate(ctx, wanted)
		if err != nil {
			return nil, err
		}
		needs = append(needs, need)
	}
	return needs, nil
}
