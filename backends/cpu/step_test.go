package cpu_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// BenchmarkStep times a step of one sequence that wants every token's logits, as one that checks guesses does.
func BenchmarkStep(b *testing.B) {
	const depth, most = 512, 16
	model, err := jacquard.Open(b.Context(), testenv.RealGGUF(b), jacquard.WithDevice("cpu"), jacquard.WithContext(depth+most))
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, model.Close()) })
	session, err := model.NewSession()
	require.NoError(b, err)
	tokens := modeltest.Tokens(depth+most, 1)
	require.NoError(b, session.Prefill(b.Context(), tokens[:depth], 0, nil))
	for range 5 { // in turns, since a machine's speed drifts
		for n := 1; n <= most; n *= 2 {
			b.Run(fmt.Sprint(n), func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, session.Evaluate(b.Context(), tokens[:depth+n], depth, func(int, []float32) {}))
				}
			})
		}
	}
}
