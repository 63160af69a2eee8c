package gpu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/apple"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

// The models have carried states, windows, and compressed rows that are selected. By the end every launch is cut as finely as it can be.
func TestAfterMacOSEndsAStepTheSameBitsComeInSmallerParts(t *testing.T) {
	for _, model := range []string{"qwen35", "gemma3", "deepseek4"} {
		t.Run(model, func(t *testing.T) {
			library, tokens := standin.Metal(t, 32, standin.Options{}), modeltest.Tokens(45, 1)
			_, session := modeltest.Open(t, testmodel.GGUF(t, model, dtype.F16), jacquard.WithEnvironment(nil), jacquard.WithPlugins(apple.New(library)),
				jacquard.WithDevice("metal"), jacquard.WithoutSelfCheck(), jacquard.WithContext(256))
			evaluate := func(from, to int) (logits []float32, waits int) {
				before := standin.Occasions(t, library, standin.Lost)
				logits = modeltest.Logits(t, session, tokens[:to], from)
				return logits, standin.Occasions(t, library, standin.Lost) - before
			}
			evaluate(0, 5)
			want, waits := evaluate(5, 44)
			wantLast, lastWaits := evaluate(44, 45)

			evaluate(0, 5)
			for range 12 {
				standin.Inject(t, library, standin.Ended, 1)
				err := session.Evaluate(t.Context(), tokens[:44], 5, func(int, []float32) { t.Error("logits came of a failed step") })
				require.ErrorContains(t, err, "ImpactingInteractivity); try again")
			}
			got, moreWaits := evaluate(5, 44)
			gotLast, moreLastWaits := evaluate(44, 45)
			modeltest.RequireSameBits(t, append(want, wantLast...), append(got, gotLast...))
			assert.Greater(t, moreWaits, waits)
			assert.Greater(t, moreLastWaits, lastWaits)
		})
	}
}
