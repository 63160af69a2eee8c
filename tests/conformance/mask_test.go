package conformance

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/flashattention"
)

// masked gives a trial ranges that start a step, end one, touch each other, and cross a page and a tile.
func masked(tr trial) trial {
	tr.steps = slices.Repeat([]int{70}, 4)
	tr.whole = []plugin.Range{{From: 0, To: 3}, {From: 3, To: 4}, {From: 50, To: 70}, {From: 101, To: 133}, {From: 211, To: 279}}
	return tr
}

func TestTokensInAWholeRangeSeeEachOther(t *testing.T) {
	heads := func(m maker) []*graph.Value {
		return []*graph.Value{attending(m, 2, 1, 18, 0), attending(m, 1, 1, 6, 9)}
	}
	onEach(t, func(t *testing.T, s subject) {
		for _, phase := range []graph.Phase{graph.ExactPrefill, graph.FastPrefill} {
			s.check(t, masked(trial{build: building(heads), phase: phase}))
		}
		s.checkSkips(t, masked(sparse(1, "q8_0", heads)))

		o := s.open(t, trial{build: building(stateful), phase: graph.ExactPrefill, steps: []int{4}})
		span := spanOf(o.sequence(t), 0, 4)
		span.Whole = []plugin.Range{{From: 1, To: 3}}
		assert.Error(t, o.executor.Run(t.Context(), plugin.Step{Spans: []plugin.Span{span}}), "a recurrent state cannot look ahead")
	})
}

func TestFlashAttentionObeysTheMask(t *testing.T) {
	onEachUnit(t, true, func(t *testing.T, s subject) {
		s.checkRounded(t, flashattention.New(), masked(trial{}), func(m maker) []*graph.Value {
			return []*graph.Value{attending(m, 1, 1, 64, 0), attending(m, 1, 1, 64, 9)}
		})
	})
}
