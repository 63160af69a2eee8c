package jacquard_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// phased is a back end that counts the tokens read in each phase.
type phased struct {
	plugin.Backend
	tokens map[graph.Phase]int
}

type phasedExecutor struct {
	plugin.Executor
	graphs []*graph.Graph
	tokens map[graph.Phase]int
}

func (p phased) Open(ctx context.Context, config plugin.Config) (plugin.Executor, error) {
	inner, err := p.Backend.Open(ctx, config)
	return phasedExecutor{inner, config.Graphs, p.tokens}, err
}

func (p phasedExecutor) Run(ctx context.Context, step plugin.Step) error {
	p.tokens[p.graphs[step.Graph].Phase] += len(step.Spans[0].Tokens)
	return p.Executor.Run(ctx, step)
}

func TestASessionReadsInThePhaseThatIsNamed(t *testing.T) {
	read := map[graph.Phase]int{}
	_, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithDevice("fake"), jacquard.WithoutSelfCheck(),
		jacquard.WithPlugins(phased{fake(fakegpu.Hopper()), read}))
	tokens := modeltest.Tokens(30, 1)
	for i, c := range []struct {
		call                       func(context.Context, []int32, int, func(int, []float32)) error
		from, end, prompt, decoded int
	}{
		{session.Prefill, 0, 1, 1, 0},
		{session.Prefill, 1, 2, 1, 0},
		{session.Decode, 2, 3, 0, 1},
		{session.Decode, 3, 8, 0, 5},
		{session.Decode, 12, 15, 4, 3},
		{session.Decode, 4, 6, 0, 2},
		{session.Prefill, 9, 12, 6, 0},
		{session.Evaluate, 12, 13, 0, 1},
		{session.Evaluate, 13, 15, 2, 0},
	} {
		clear(read)
		next := c.from
		require.NoError(t, c.call(t.Context(), tokens[:c.end], c.from, func(position int, _ []float32) {
			assert.Equal(t, next, position, i)
			next++
		}))
		assert.Equal(t, []int{c.end, c.prompt, c.decoded}, []int{next, read[graph.FastPrefill], read[graph.Decode]}, i)
	}
	clear(read)
	require.NoError(t, session.Decode(t.Context(), tokens[:20], 17, nil))
	assert.Equal(t, map[graph.Phase]int{graph.FastPrefill: 2, graph.Decode: 3}, read, "with nothing to visit")
}
