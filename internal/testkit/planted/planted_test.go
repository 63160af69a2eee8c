package planted_test

import (
	"math"
	"math/bits"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/planted"
)

func TestEachHasTheFaultThatItNames(t *testing.T) {
	path, tokens := testmodel.GGUF(t, "llama", dtype.Q80), modeltest.Tokens(planted.LateFrom+4, 1)
	const scored = 8
	_, plain := modeltest.Open(t, path)
	want := modeltest.Logits(t, plain, tokens, len(tokens)-scored)
	for name, wrongBits := range map[string]int{planted.Bit: scored, planted.Late: 3, planted.Slow: 0, planted.Never: 0, planted.Sound: 0} {
		model, session := modeltest.Open(t, path, jacquard.WithoutSelfCheck(), jacquard.WithPlugins(planted.All()...), jacquard.WithEnable(name))
		wrong := 0
		for i, logit := range modeltest.Logits(t, session, tokens, len(tokens)-scored) {
			wrong += bits.OnesCount32(math.Float32bits(logit) ^ math.Float32bits(want[i]))
		}
		assert.Equal(t, wrongBits, wrong, name)
		assert.Equal(t, name != planted.Never, model.KernelCalls()[name] > 0, name)
		assert.Empty(t, model.Plan().Warnings, name)
	}
}
