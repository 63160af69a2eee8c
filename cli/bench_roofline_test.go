package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/qualify/roofline"
)

func TestARooflineCoversTheTimedRunsAlone(t *testing.T) {
	type row struct{ Roofline roofline.Report }
	model := testmodel.GGUF(t, "llama", dtype.Q80)
	rows := linesOf[[]row](t, "", "bench", "-m", model, "-p", "0", "-n", "1,3", "-d", "20", "-r", "2", "--roofline")[0]
	require.Len(t, rows, 2)
	assert.Positive(t, min(rows[0].Roofline.Limits.Bytes, rows[0].Roofline.Limits.Integers, rows[0].Roofline.Limits.Floats))
	assert.Positive(t, rows[0].Roofline.Integers)
	assert.Equal(t, 3*rows[0].Roofline.Integers, rows[1].Roofline.Integers, "the warm-up and the depth's prefill were counted")

	result := jacquardWith(t, "", "bench", "-m", model, "-p", "64", "-n", "0", "-r", "1", "--roofline")
	assert.Regexp(t, `(?s)Limits: .*prefill 64 at depth 0 .*\n +all +100.0% .*% +(memory|arithmetic)\n.* the rest `, result.out)
}
