package modelfile

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

func weightOf(name string, t dtype.Type, shape []int, values []float32) *graph.Weight {
	data := make([]byte, t.Bytes(len(values)))
	quant.Encode(t, data, values)
	return &graph.Weight{Name: name, Type: t, Shape: shape, Source: graph.Memory{Data: data, RowBytes: t.Bytes(shape[0])}}
}

func gaussian(name string, shape ...int) *graph.Weight {
	random := rand.New(rand.NewPCG(uint64(len(name)), 0))
	values := lo.Times(lo.Product(shape), func(int) float32 { return float32(random.NormFloat64() * 0.02) })
	return weightOf(name, dtype.F32, shape, values)
}

func valuesOf(t *testing.T, w *graph.Weight) []float32 {
	t.Helper()
	values, err := quant.DecodeWeight(w)
	require.NoError(t, err)
	return values
}

func rowsOf(w *graph.Weight, from, to int) ([]byte, error) {
	return w.Source.Rows(from, to, make([]byte, (to-from)*w.RowBytes()))
}

func typesOf(file *plugin.File) map[string]dtype.Type {
	return lo.Associate(file.Weights, func(w *graph.Weight) (string, dtype.Type) { return w.Name, w.Type })
}

// alone requantises a file of one weight.
func alone(t *testing.T, w *graph.Weight, target dtype.Type) *graph.Weight {
	t.Helper()
	out, err := Requantize(&plugin.File{Weights: []*graph.Weight{w}}, Target(target.String()), true)
	require.NoError(t, err)
	return out.Weights[0]
}

func baseTypes() []dtype.Type {
	return lo.Uniq(lo.Map(mixes, func(m mix, _ int) dtype.Type { return m.base }))
}

func TestTargetNames(t *testing.T) {
	for name, want := range map[string]Target{"q4_k": "Q4_K_M", "Q5_k": "Q5_K_M", "q4_k_s": "Q4_K_S", "q6_k": "Q6_K", "tq3_1s": "TQ3_1S"} {
		assert.Equal(t, want, lo.Must(ParseTarget(name)))
	}
}

func TestMXFP4IsNotWidened(t *testing.T) {
	file := &plugin.File{Weights: []*graph.Weight{{Name: "blk.0.ffn_down_exps.weight", Type: dtype.MXFP4, Shape: []int{256, 2, 2}}}}
	for target, want := range map[Target]dtype.Type{"Q8_0": dtype.MXFP4, "Q4_K_M": dtype.MXFP4, "TQ3_1S": dtype.TQ31S} {
		assert.Equal(t, want, lo.Must(Requantize(file, target, false)).Weights[0].Type)
	}
	assert.Equal(t, dtype.Q80, lo.Must(Requantize(file, "Q8_0", true)).Weights[0].Type)
}

func TestRecipe(t *testing.T) {
	const keys = "blk.0.attn_k.weight"
	for _, c := range []struct {
		why          string
		name         string
		shape        []int
		architecture string
		untied, pure bool
		target, want dtype.Type
	}{
		{why: "a matrix", name: keys, shape: []int{32, 2}, target: dtype.TQ41S, want: dtype.TQ41S},
		{why: "experts", name: "blk.0.ffn_up_exps.weight", shape: []int{32, 2, 2}, target: dtype.Q40, want: dtype.Q40},
		{why: "a vector", name: "rope_freqs.weight", shape: []int{32}, pure: true, target: dtype.Q40, want: dtype.F32},
		{why: "not a weight", name: "blk.0.ffn_up_exps.bias", shape: []int{32, 2}, target: dtype.Q40, want: dtype.F32},
		{why: "a norm", name: "blk.0.attn_k_norm.weight", shape: []int{32, 2}, target: dtype.Q40, want: dtype.F32},
		{why: "a router", name: "blk.0.ffn_gate_inp.weight", shape: []int{32, 2}, pure: true, target: dtype.Q40, want: dtype.F32},
		{why: "the output", name: outputName, shape: []int{256, 2}, target: dtype.TQ31S, want: dtype.Q6K},
		{why: "never fewer bits", name: outputName, shape: []int{256, 2}, target: dtype.Q80, want: dtype.Q80},
		{why: "a pure output", name: outputName, shape: []int{256, 2}, pure: true, target: dtype.Q40, want: dtype.Q40},
		{why: "Falcon's output", name: outputName, shape: []int{256, 2}, architecture: "falcon", target: dtype.Q40, want: dtype.Q80},
		{why: "a tied embedding", name: embeddingName, shape: []int{256, 2}, target: dtype.Q40, want: dtype.Q6K},
		{why: "an untied one", name: embeddingName, shape: []int{256, 2}, untied: true, target: dtype.Q40, want: dtype.Q40},
		{why: "too short for Q6_K", name: outputName, shape: []int{576, 2}, target: dtype.TQ41S, want: dtype.Q80},
		{why: "and for Q8_0", name: outputName, shape: []int{48, 2}, target: dtype.TQ41S, want: dtype.F16},
		{why: "too short for Q4_0", name: keys, shape: []int{48, 2}, target: dtype.Q40, want: dtype.F16},
		{why: "too short for Q4_K", name: keys, shape: []int{576, 2}, target: dtype.Q4K, want: dtype.Q50},
		{why: "too short for Q5_K", name: keys, shape: []int{576, 2}, pure: true, target: dtype.Q5K, want: dtype.Q51},
		{why: "eight experts", name: keys, shape: []int{32, 2}, architecture: "eight", target: dtype.Q40, want: dtype.Q80},
	} {
		file := &plugin.File{
			Metadata: plugin.Metadata{"general.architecture": c.architecture, "eight.expert_count": uint32(8)},
			Weights:  []*graph.Weight{{Name: c.name, Shape: c.shape}},
		}
		if c.untied {
			file.Weights = append(file.Weights, &graph.Weight{Name: outputName, Shape: c.shape})
		}
		out, err := Requantize(file, Target(c.target.String()), c.pure)
		require.NoError(t, err, c.why)
		assert.Equal(t, c.want, out.Weights[0].Type, c.why)
	}
}

func TestSmallAndSensitiveTensorsKeepTheirBytes(t *testing.T) {
	for _, name := range []string{
		"blk.0.ssm_conv1d", "blk.0.ffn_gate_inp_shexp", "blk.0.hc_attn_fn", "blk.0.hc_ffn_fn", "output_hc_fn",
		"blk.2.attn_compressor_ape", "blk.2.indexer_compressor_ape", "blk.0.attn_sinks", "blk.0.ffn_gate_tid2eid",
	} {
		w := gaussian(name+".weight", 32, 4)
		if name == "blk.0.ffn_gate_tid2eid" {
			w.Type = dtype.I32
		}
		kept := alone(t, w, dtype.TQ41S)
		assert.Equal(t, w.Type, kept.Type, name)
		assert.Equal(t, lo.Must(rowsOf(w, 0, 4)), lo.Must(rowsOf(kept, 0, 4)), name)
	}
}

func TestRequantizeRefusals(t *testing.T) {
	file := &plugin.File{Weights: []*graph.Weight{gaussian("odd.weight", 48, 2)}}
	_, err := Requantize(file, "TQ4_1S", false)
	assert.ErrorContains(t, err, `"odd.weight" has rows of 48 values, and TQ4_1S needs a multiple of 32`)
	_, err = Requantize(file, "Q3_K", false)
	assert.ErrorContains(t, err, `"Q3_K"; the choices are Q8_0, Q6_K, Q5_K_M,`)
}

func TestRequantizeUpdatesACopyOfTheMetadata(t *testing.T) {
	metadata := func() plugin.Metadata {
		return plugin.Metadata{"general.name": "m", fileTypeKey: uint32(1), "split.count": uint16(2), "quantize.imatrix.file": "i"}
	}
	file := &plugin.File{Metadata: metadata()}
	out, err := Requantize(file, "TQ4_1S", false)
	require.NoError(t, err)
	assert.Equal(t, plugin.Metadata{"general.name": "m", fileTypeKey: uint32(44), "general.quantization_version": uint32(2)}, out.Metadata)
	assert.Equal(t, metadata(), file.Metadata)
}

// copying is a Source that uses its caller's buffer, and notes what is released.
type copying struct {
	graph.Source
	released [][2]int
}

func (c *copying) Rows(from, to int, buf []byte) ([]byte, error) {
	rows, err := c.Source.Rows(from, to, buf)
	return buf[:copy(buf, rows)], err
}

func (c *copying) Release(from, to int) { c.released = append(c.released, [2]int{from, to}) }

func TestAnyRowsOnAnyGoroutine(t *testing.T) {
	const cols, rows = 1280, 150 // neither the runs nor the batches come out even
	w := gaussian("m.weight", cols, rows)
	values, source := valuesOf(t, w), &copying{Source: w.Source}
	w.Source = source
	for _, target := range baseTypes() {
		got, want := alone(t, w, target), weightOf("", target, w.Shape, values)
		var group sync.WaitGroup
		for _, r := range [][2]int{{0, rows}, {1, 2}, {7, 7}, {61, 149}, {0, 63}} {
			group.Go(func() {
				gotRows, err := rowsOf(got, r[0], r[1])
				assert.NoError(t, err)
				assert.True(t, bytes.Equal(lo.Must(rowsOf(want, r[0], r[1])), gotRows), "%s, rows %v", target, r)
			})
		}
		group.Wait()

		source.released = nil
		got.Source.Release(3, 9)
		assert.Equal(t, [][2]int{{3, 9}}, source.released)
	}
}

func TestAWeightOfTheTargetTypeKeepsItsBytes(t *testing.T) {
	w := alone(t, gaussian("m.weight", 2080, 3), dtype.TQ41S)
	assert.Equal(t, lo.Must(rowsOf(w, 0, 3)), lo.Must(rowsOf(alone(t, w, dtype.TQ41S), 0, 3)))
}

func TestConvertingMakesLittleGarbage(t *testing.T) {
	w := alone(t, gaussian("m.weight", 1024, 8), dtype.Q80)
	buf := make([]byte, w.Bytes())
	// The average is rounded down, which allows for a pool that drops a buffer now and then.
	assert.Zero(t, testing.AllocsPerRun(200, func() { _, _ = w.Source.Rows(0, 8, buf) }))
}

func TestBadWeightsAreNamed(t *testing.T) {
	for bad, want := range map[float64]string{math.NaN(): "NaN or infinite", math.Inf(-1): "NaN or infinite", 1e10: "too large"} {
		values := make([]float32, 4096)
		values[4000] = float32(bad)
		for _, target := range baseTypes() {
			_, err := rowsOf(alone(t, weightOf("bad.weight", dtype.F32, []int{256, 16}, values), target), 0, 16)
			assert.ErrorContains(t, err, `"bad.weight"`)
			assert.ErrorContains(t, err, want)
		}
	}
	_, err := rowsOf(alone(t, weightOf("a_norm.weight", dtype.F32, []int{1}, []float32{float32(math.NaN())}), dtype.Q80), 0, 1)
	assert.ErrorContains(t, err, "NaN", "also in a tensor that is kept as it is")

	large := append(make([]float32, 63), 127*256)
	assert.Equal(t, large, valuesOf(t, alone(t, weightOf("m.weight", dtype.F32, []int{32, 2}, large), dtype.Q80)))
}

func TestFileCutShortWhileInUse(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows refuses to cut a mapped file short")
	}
	dir := folderWith(t, files{"m.gguf": ggufOf(t, &plugin.File{Weights: []*graph.Weight{gaussian("m.weight", 256, 256)}})})
	w := mustOpen(t, dir).Weights[0]
	require.NoError(t, os.Truncate(filepath.Join(dir, "m.gguf"), 1000))
	_, err := rowsOf(alone(t, w, dtype.Q80), 0, 256)
	assert.ErrorIs(t, err, mmap.ErrFault)
	_, err = quant.DecodeWeight(w)
	assert.ErrorIs(t, err, mmap.ErrFault)
}
