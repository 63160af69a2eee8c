package unpack

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
	"github.com/jacquard/jacquard/internal/quant"
)

func recorded(t *testing.T, name string) *safetensors.File {
	t.Helper()
	file, err := safetensors.Open("testdata/" + name + ".safetensors")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	return file
}

func configOf(quantization string) []byte {
	return []byte(`{"quantization_config":` + quantization + `}`)
}

func compressed(weights, rest string) string {
	return `{"quant_method":"compressed-tensors","config_groups":{"a":{"weights":null},"b":{"weights":{` + weights + `}}}` + rest + `}`
}

const float8 = `"type":"float","num_bits":8`

// The rounding to Q8_0 or BF16 is tested elsewhere, so the bytes must be those of transformers' values in that type.
func TestTensorsAreThoseOfTransformers(t *testing.T) {
	plain := recorded(t, "plain").Weights
	types := map[string]dtype.Type{"every.weight": dtype.BF16, "fp4.weight": dtype.MXFP4, "oss.down_proj": dtype.MXFP4, "router.scale": dtype.F32}
	for _, config := range []string{
		`{"quant_method":"fp8","weight_block_size":[8,64]}`,
		compressed(float8+`,"block_structure":[8,64],"group_size":null`, `,"sparsity_config":{},"transform_config":{}`),
	} {
		scheme, _, err := ReadConfig(configOf(config))
		require.NoError(t, err)
		weights, rounded, err := scheme.Tensors(recorded(t, "packed"))
		require.NoError(t, err)
		require.Len(t, weights, len(plain))
		assert.Equal(t, 9, rounded)
		for i, w := range weights {
			require.Equal(t, plain[i].Name, w.Name)
			require.Equal(t, plain[i].Shape, w.Shape, w.Name)
			require.Equal(t, lo.ValueOr(types, w.Name, dtype.Q80), w.Type, w.Name)
			want, whole := lo.Must(quant.DecodeWeight(plain[i])), lo.Must(w.Source.Rows(0, w.Rows(), nil))
			if w.Type == dtype.Q80 {
				encoded := make([]byte, w.Bytes())
				quant.Encode(w.Type, encoded, want)
				assert.Equal(t, encoded, whole, w.Name)
			} else {
				assert.Equal(t, want, lo.Must(quant.DecodeWeight(w)), w.Name)
			}
			for row := range w.Rows() {
				assert.Equal(t, whole[row*w.RowBytes():], lo.Must(w.Source.Rows(row, w.Rows(), make([]byte, w.Bytes()))), w.Name)
				w.Source.Release(row, row+1)
			}
		}
	}
}

// The docs give this figure.
func TestWhatQ80AddsToFP8(t *testing.T) {
	weights, _, err := Scheme{[2]int{8, 64}}.Tensors(recorded(t, "packed"))
	require.NoError(t, err)
	at := slices.IndexFunc(weights, func(w *graph.Weight) bool { return w.Name == "tensor.weight" })
	var signal, noise float64
	got := lo.Must(quant.DecodeWeight(weights[at]))
	for i, v := range lo.Must(quant.DecodeWeight(recorded(t, "plain").Weights[at])) {
		signal += math.Pow(float64(v), 2)
		noise += math.Pow(float64(v-got[i]), 2)
	}
	assert.Less(t, math.Sqrt(noise/signal), 0.006)
}

func TestTheConfigLosesOnlyItsQuantisation(t *testing.T) {
	for config, want := range map[string]string{
		`{"a":1e-5,"quantization_config":{"quant_method":"mxfp4"}}`:                                     `{"a":1e-5}`,
		`{"text_config":{"a":1,"quantization_config":{"quant_method":"fp8","weight_block_size":null}}}`: `{"text_config":{"a":1}}`,
		`{"quantization_config":null}`:                                                                  `{"quantization_config":null}`,
	} {
		_, plain, err := ReadConfig([]byte(config))
		require.NoError(t, err)
		assert.JSONEq(t, want, string(plain))
	}
}

func TestOtherMethodsAreRefusedByName(t *testing.T) {
	for config, want := range map[string]string{
		`{"quant_method":"awq","weight_block_size":"x"}`:                     "quantised with AWQ,",
		`{"quant_method":"fp8","weight_block_size":"x"}`:                     "malformed",
		`{"bits":4,"group_size":64}`:                                         "another tool's method",
		compressed(`"type":"int","num_bits":8`, ""):                          "compressed-tensors, 8-bit int",
		compressed(`"type":"float","num_bits":4`, ""):                        "compressed-tensors, 4-bit float",
		compressed(float8+`,"symmetric":false`, ""):                          "asymmetric",
		compressed(float8+`,"group_size":32`, `,"weight_block_size":[8,8]`):  "several sizes",
		compressed(float8, `,"sparsity_config":{"format":"sparse-bitmask"}`): "sparse-bitmask",
		compressed(float8, `,"transform_config":{"config_groups":{"u":{}}}`): "rotated",
	} {
		_, _, err := ReadConfig(configOf(config))
		assert.ErrorContains(t, err, want)
	}
}

func filled(name, typ string, value byte, shape ...int) *safetensors.Bytes {
	data := bytes.Repeat([]byte{value}, lo.Product(shape))
	return &safetensors.Bytes{Name: name, Type: typ, Shape: shape, Source: graph.Memory{Data: data, RowBytes: shape[0]}}
}

func readAll(scheme Scheme, tensors ...*safetensors.Bytes) error {
	weights, _, err := scheme.Tensors(&safetensors.File{Bytes: tensors})
	for _, w := range weights {
		if _, err := quant.DecodeWeight(w); err != nil {
			return err
		}
	}
	return err
}

func TestBadTensorsAreNamed(t *testing.T) {
	const e4m3, e8m0, i8, u8 = safetensors.E4M3, safetensors.E8M0, safetensors.I8, safetensors.U8
	for _, c := range []struct {
		want    string
		tensors []*safetensors.Bytes
	}{
		{"no scales", []*safetensors.Bytes{filled("w", e4m3, 1, 32, 2)}},
		{"no scales", []*safetensors.Bytes{filled("w", i8, 1, 32, 2)}},
		{"no scales", []*safetensors.Bytes{filled("w", u8, 1, 32, 2)}},
		{"does not go with", []*safetensors.Bytes{filled("w", e4m3, 1, 32, 2), filled("w_scale", e8m0, 127, 3, 1)}},
		{"does not go with", []*safetensors.Bytes{filled("w", i8, 1, 32, 2), filled("w_scale", e8m0, 127, 1, 2)}},
		{"damaged", []*safetensors.Bytes{filled("w", e4m3, 0x7f, 32, 2), filled("w_scale", e8m0, 127, 1)}},
		{"damaged", []*safetensors.Bytes{filled("w", e4m3, 1, 32, 2), filled("w_scale", e8m0, 200, 1)}},
		{"damaged", []*safetensors.Bytes{filled("w", e4m3, 1, 32, 2), filled("w_scale", e8m0, 255, 1)}},
		{"damaged", []*safetensors.Bytes{filled("w", i8, 1, 32, 2), filled("w_scale", e8m0, 255, 2, 2)}},
	} {
		err := readAll(Scheme{}, c.tensors...)
		assert.ErrorContains(t, err, `"w"`)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestAMatrixThatIsToBeTransposedHasNoBlocks(t *testing.T) {
	const name = "self_attn.kv_b_proj.weight"
	weights, _, err := Scheme{}.Tensors(&safetensors.File{Bytes: []*safetensors.Bytes{
		filled(name, safetensors.E4M3, 0x38, 32, 2), filled(name+"_scale_inv", safetensors.E8M0, 128, 1),
	}})
	require.NoError(t, err)
	assert.Equal(t, dtype.BF16, weights[0].Type)
	assert.Equal(t, slices.Repeat([]float32{2}, 64), lo.Must(quant.DecodeWeight(weights[0])))
}

// FuzzUnpack reads tensors of any shapes by any config.
func FuzzUnpack(f *testing.F) {
	f.Add(configOf(`{"quant_method":"fp8","weight_block_size":[3,20]}`), "w", safetensors.E4M3, []byte{31, 6, 1}, []byte{1, 2, 1})
	f.Add(configOf(compressed(float8+`,"group_size":16`, "")), "w", safetensors.I8, []byte{31, 2}, []byte{1, 2})
	f.Add([]byte("{}"), "w_blocks", safetensors.U8, []byte{15, 1, 2}, []byte{1, 2})
	f.Fuzz(func(t *testing.T, config []byte, name, typ string, shape, grid []byte) {
		scheme, plain, err := ReadConfig(config)
		if err != nil || len(shape) == 0 || len(shape) > 4 || len(grid) == 0 || len(grid) > 4 {
			return
		}
		assert.True(t, json.Valid(plain))
		sizes := func(of []byte) []int { return lo.Map(of, func(n byte, _ int) int { return 1 + int(n%32) }) }
		scales := lo.Ternary(strings.HasSuffix(name, "_blocks"), "w_scales", "w_scale")
		_ = readAll(scheme, filled(name, typ, 1, sizes(shape)...), filled(scales, safetensors.E8M0, 127, sizes(grid)...))
	})
}
