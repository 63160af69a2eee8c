package modelfile_test

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/quant"
)

// packer writes a safetensors file as a vendor's quantiser would.
type packer struct {
	header map[string]any
	data   []byte
}

// add takes the shape in GGUF's order.
func (p *packer) add(name, typ string, shape []int, data []byte) {
	shape = slices.Clone(shape)
	slices.Reverse(shape)
	p.header[name] = map[string]any{"dtype": typ, "shape": shape, "data_offsets": []int{len(p.data), len(p.data) + len(data)}}
	p.data = append(p.data, data...)
}

// shorten rounds each run of values to floats of so many bits of mantissa, under a power of two that brings them below top.
func shorten(values []float32, run, mantissa, lowest int, top float64, sign byte) (codes, exponents []byte) {
	for block := range slices.Chunk(values, run) {
		_, scale := math.Frexp(float64(quant.LargestMagnitude(block)) / top)
		exponents = append(exponents, byte(127+scale))
		for _, v := range block {
			size := math.Ldexp(math.Abs(float64(v)), -scale)
			exponent := max(math.Ilogb(size), lowest)
			code := (exponent-lowest)<<mantissa + int(math.Round(math.Ldexp(size, mantissa-exponent)))
			codes = append(codes, byte(code)|lo.Ternary(v < 0, sign, 0))
		}
	}
	return codes, exponents
}

func fp4(values []float32) (pairs, exponents []byte) {
	codes, exponents := shorten(values, 32, 1, 0, 6, 8)
	for pair := range slices.Chunk(codes, 2) {
		pairs = append(pairs, pair[0]|pair[1]<<4)
	}
	return pairs, exponents
}

var linear = regexp.MustCompile(`_proj\w*(\.weight)?$`)

func (p *packer) pack(model string, w *graph.Weight) {
	values, isExpert := lo.Must(quant.DecodeWeight(w)), strings.Contains(w.Name, ".experts.")
	switch {
	case w.Rows() == 1 || !linear.MatchString(w.Name) || strings.HasSuffix(w.Name, "bias") || model == "gpt-oss" && !isExpert:
		p.add(w.Name, w.Type.String(), w.Shape, lo.Must(w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes()))))
	case model == "gpt-oss": // whose floats have a row for each input
		outputs, inputs, experts := w.Shape[0], w.Shape[1], w.Shape[2]
		pairs, exponents := fp4(lo.Times(len(values), func(i int) float32 {
			return values[(i/inputs/outputs*inputs+i%inputs)*outputs+i/inputs%outputs]
		}))
		p.add(w.Name+"_blocks", "U8", []int{16, inputs / 32, outputs, experts}, pairs)
		p.add(w.Name+"_scales", "U8", []int{inputs / 32, outputs, experts}, exponents)
	case model == "deepseek4" && isExpert:
		pairs, exponents := fp4(values)
		p.add(w.Name, "I8", slices.Concat([]int{w.Cols() / 2}, w.Shape[1:]), pairs)
		p.add(w.Name+"_scale_inv", "F8_E8M0", slices.Concat([]int{w.Cols() / 32}, w.Shape[1:]), exponents)
	default:
		codes, exponents := shorten(values, w.Cols(), 3, -6, 448, 128)
		p.add(w.Name, "F8_E4M3", w.Shape, codes)
		p.add(w.Name+"_scale_inv", "F8_E8M0", slices.Concat([]int{1}, w.Shape[1:]), exponents)
	}
}

// The families cut, join and reorder what they import. Each must come to the weights of the unquantised
// folder, but for the rounding: 3% in FP8 and 12% in MXFP4, where a weight in the wrong place is off by 140%.
func TestFamiliesReadQuantisedFolders(t *testing.T) {
	for _, name := range []string{"llama3", "llama-odd", "qwen3moe", "qwen35moe", "gemma3-vision", "gemma4-experts", "deepseek4", "gpt-oss", "glm4-lite"} {
		t.Run(name, func(t *testing.T) {
			dir, p := testmodel.Folder(t, name), packer{header: map[string]any{}}
			config, _ := testmodel.Checkpoint(t, name)
			registry := lo.Must(plugin.NewRegistry(testmodel.Architecture(config["model_type"].(string))))
			open := func() *modelfile.Model {
				m, err := modelfile.Open(dir, registry)
				require.NoError(t, err)
				t.Cleanup(func() { assert.NoError(t, m.Close()) })
				return m
			}
			plain := open()
			for _, w := range plain.Stored() {
				p.pack(name, w)
			}
			config["quantization_config"] = map[string]any{"quant_method": lo.Ternary(name == "gpt-oss", "mxfp4", "fp8")}
			header := lo.Must(json.Marshal(p.header))
			tokenizer := lo.Must(os.ReadFile(filepath.Join(dir, "tokenizer.json")))
			dir = t.TempDir()
			for file, data := range map[string][]byte{
				"config.json": lo.Must(json.Marshal(config)), "tokenizer.json": tokenizer,
				"model.safetensors": slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, p.data),
			} {
				require.NoError(t, os.WriteFile(filepath.Join(dir, file), data, 0o600))
			}

			packed := open()
			_, err := registry.Architectures()[0].Load(&packed.File)
			require.NoError(t, err)
			require.Len(t, packed.Weights, len(plain.Weights))
			assert.Equal(t, name != "gpt-oss", packed.FromFP8 > 0)
			inMXFP4 := false
			for _, want := range plain.Weights {
				got, found := lo.Find(packed.Weights, func(w *graph.Weight) bool { return w.Name == want.Name })
				require.True(t, found, want.Name)
				require.Equal(t, want.Shape, got.Shape, want.Name)
				var signal, noise float64
				values := lo.Must(quant.DecodeWeight(got))
				for i, v := range lo.Must(quant.DecodeWeight(want)) {
					signal += math.Pow(float64(v), 2)
					noise += math.Pow(float64(v-values[i]), 2)
				}
				inMXFP4 = inMXFP4 || got.Type == dtype.MXFP4
				assert.LessOrEqual(t, math.Sqrt(noise), lo.Ternary(got.Type == dtype.MXFP4, 0.15, 0.04)*math.Sqrt(signal), want.Name)
			}
			assert.Equal(t, name == "gpt-oss" || name == "deepseek4", inMXFP4)
		})
	}
}
