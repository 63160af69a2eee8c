package gpu_test

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/shader"
)

// tally is a device that runs nothing. It notes how many tokens each submission takes through attention.
type tally struct{ attended []int }

type nothing struct{}

func (nothing) Free() {}

type tallied struct {
	nothing
	run func()
}

func (r tallied) Run() error {
	r.run()
	return nil
}

func (*tally) API() string                           { return "cuda" }
func (*tally) Probe() ([]capabilities.Device, error) { return nil, nil }
func (d *tally) Open(int) (driver.Device, error)     { return d, nil }
func (*tally) Close() error                          { return nil }
func (*tally) Allocate(int) (driver.Memory, error)   { return nothing{}, nil }

func (*tally) Limits() driver.Limits {
	return driver.Limits{Target: shader.PTX, Free: 1 << 40, MaxAllocation: 1 << 30, MaxBuffer: 1 << 30}
}

func (*tally) AllocateHost(bytes int) (driver.Memory, []byte, error) {
	return nothing{}, make([]byte, bytes), nil
}

func (*tally) Load(program shader.Interface, _ []byte) (driver.Kernel, error) { return program, nil }

func (d *tally) Record(commands []driver.Command) (driver.Recording, error) {
	tokens := 0
	for _, c := range commands {
		if program, _ := c.Kernel.(shader.Interface); program.Name == "attend" {
			tokens += c.Groups[1] * int(c.Params[slices.Index(program.Params, shader.Variable{Type: "uint", Name: "tokens_together"})])
		}
	}
	return tallied{run: func() {
		if tokens > 0 {
			d.attended = append(d.attended, tokens)
		}
	}}, nil
}

// The layer is that of an 8B model.
func TestNoSubmissionOutlastsAWatchdogAt128kTokens(t *testing.T) {
	const heads, keyHeads, size, batch, context = 32, 8, 128, 512, 128 << 10
	g, d := graph.New(graph.FastPrefill, batch), &tally{}
	keys, queries := g.Apply(graph.Given{}, graph.Value{Width: keyHeads * size}), []*graph.Value{}
	for range heads / keyHeads {
		queries = append(queries, keys)
	}
	stored := g.Store(keys, keys, graph.KVCache{Heads: keyHeads, HeadSize: size})
	require.NoError(t, g.Finish(g.KeepOutputs(g.Attend(g.Concat(queries...), stored, 1))))
	executor, err := gpu.New(d).Open(t.Context(), plugin.Config{
		Graphs: []*graph.Graph{g}, Outputs: 1, Logger: slog.New(slog.DiscardHandler),
		Run: capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Batch: batch, Context: context},
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, executor.Close()) }()
	s, err := executor.NewSequence()
	require.NoError(t, err)

	span := plugin.Span{Sequence: s, Tokens: make([]int32, batch), Given: make([]float32, batch*keyHeads*size)}
	for ; span.Position < context; span.Position += batch {
		step, end := plugin.Step{Spans: []plugin.Span{span}}, span.Position+batch
		if end == context {
			step.Watch = func(plugin.Row) {} // as doctor does
		}
		d.attended = nil
		require.NoError(t, executor.Run(t.Context(), step))
		total := 0
		for _, tokens := range d.attended {
			require.LessOrEqual(t, int64(tokens)*2*heads*size*int64(end), int64(35e9), "multiplications in a submission, at %d", end)
			total += tokens
		}
		require.Equal(t, batch, total)
		if end <= 8<<10 {
			require.Len(t, d.attended, 1, "a shallow step is not cut for the sake of a long context")
		}
	}
}
