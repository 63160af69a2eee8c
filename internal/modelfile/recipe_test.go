package modelfile

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
	"github.com/jacquard/jacquard/models/llama"
)

// skeleton has a model's keys and names, and matrices of two rows, since llama-quantize checks no shapes.
type skeleton struct {
	architecture                   string
	layers, experts, kvHeads, cols int
	others                         string
	// inLayer lists each layer's matrices, by turns.
	inLayer []string
}

func (s skeleton) file() *plugin.File {
	file := &plugin.File{Metadata: plugin.Metadata{
		"general.architecture": s.architecture, s.architecture + ".attention.layer_norm_rms_epsilon": float32(1e-6),
	}}
	for key, n := range map[string]int{
		"block_count": s.layers, "context_length": 64, "embedding_length": s.cols, "feed_forward_length": s.cols, "vocab_size": 2,
		"attention.head_count": 2, "attention.head_count_kv": s.kvHeads, "expert_count": s.experts, "expert_used_count": s.experts / 2,
	} {
		file.Metadata[s.architecture+"."+key] = uint32(n)
	}
	add := func(prefix, names string) {
		for name := range strings.FieldsSeq(names) {
			shape := lo.Ternary(strings.HasSuffix(name, "_exps"), []int{s.cols, 2, s.experts}, []int{s.cols, 2})
			file.Weights = append(file.Weights, gaussian(prefix+name+".weight", shape...))
		}
	}
	add("", s.others)
	for layer := range s.layers {
		add(fmt.Sprintf("blk.%d.", layer), s.inLayer[layer%len(s.inLayer)])
	}
	// As a folder's are, with layer 10 before layer 2.
	slices.SortFunc(file.Weights, func(a, b *graph.Weight) int { return strings.Compare(a.Name, b.Name) })
	return file
}

func TestMixesAreThoseOfLlamaCPP(t *testing.T) {
	const (
		attention = "attn_q attn_k attn_v attn_output "
		dense     = "ffn_gate ffn_up ffn_down"
		routed    = "ffn_gate_inp ffn_gate_exps ffn_up_exps ffn_down_exps ffn_down_shexp"
		untied    = "token_embd output"
	)
	for name, s := range map[string]skeleton{
		"dense":         {"qwen3", 28, 0, 1, 256, untied, []string{attention + dense}},
		"tied":          {"llama", 9, 0, 2, 256, "token_embd per_layer_token_embd", []string{attention + dense}},
		"short rows":    {"llama", 9, 0, 1, 96, "token_embd", []string{attention + dense}},
		"odd rows":      {"llama", 2, 0, 1, 48, "", []string{attention + dense}},
		"65B":           {"llama", 80, 0, 2, 256, untied, []string{"attn_v"}},
		"70B":           {"llama", 80, 0, 1, 256, untied, []string{"attn_v"}},
		"72B":           {"qwen2", 80, 0, 1, 256, untied, []string{"attn_v"}},
		"eight experts": {"llama", 12, 8, 1, 256, untied, []string{attention + routed}},
		"hybrid":        {"qwen3moe", 17, 4, 1, 256, untied, []string{"attn_qkv attn_gate " + dense, attention + routed, "attn_q attn_output " + routed}},
	} {
		t.Run(name, func(t *testing.T) {
			source := saved(t, s.file())
			for _, target := range []Target{"Q4_K_M", "Q4_K_S", "Q5_K_M", "Q5_K_S", "Q6_K"} {
				for _, pure := range lo.Ternary(name == "tied", []bool{false, true}, []bool{false}) {
					ours, theirs := byBoth(t, source, target, pure)
					got, want := mustOpen(t, ours), mustOpen(t, theirs)
					assertSame(t, want, got)
					assert.Equal(t, want.Metadata[fileTypeKey], got.Metadata[fileTypeKey], target)
				}
			}
		})
	}
}

func TestLlamaCPPRunsARealModelInOurMix(t *testing.T) {
	testenv.LlamaTool(t, "llama-completion")
	file, err := Requantize(mustOpen(t, testenv.RealFolder(t), llama.New()), "Q4_K_M", false)
	require.NoError(t, err)
	assert.Subset(t, lo.Values(typesOf(file)), []dtype.Type{dtype.Q4K, dtype.Q6K, dtype.Q50})
	assert.Contains(t, complete(t, saved(t, file)), "Paris")
}

// Only ffn_down has rows that are long enough in this model.
func TestKTypesLoseLessOfRealMatricesThanLlamaCPPs(t *testing.T) {
	testenv.LlamaTool(t, "llama-quantize")
	file := mustOpen(t, testenv.RealFolder(t), llama.New())
	file.Weights = lo.Map([]int{0, 11}, func(layer, _ int) *graph.Weight { return find(file, fmt.Sprintf("blk.%d.ffn_down.weight", layer)) })
	source := saved(t, file)
	for target, typ := range map[Target]dtype.Type{"Q4_K_M": dtype.Q4K, "Q5_K_M": dtype.Q5K, "Q6_K": dtype.Q6K} {
		ours, theirs := byBoth(t, source, target, true)
		for _, w := range file.Weights {
			exact := valuesOf(t, w)
			loss := func(path string) (sum float64) {
				got := find(mustOpen(t, path), w.Name)
				require.Equal(t, typ, got.Type)
				for i, v := range valuesOf(t, got) {
					sum += math.Pow(float64(v-exact[i]), 2)
				}
				return sum
			}
			assert.Less(t, loss(ours), loss(theirs), "%s in %s", w.Name, typ)
		}
	}
}

func TestAWeightThatKeepsItsTypeRunsFromItsFile(t *testing.T) {
	experts := &graph.Weight{Name: "blk.0.ffn_up_exps.weight", Type: dtype.MXFP4, Shape: []int{32, 2, 2}}
	file := &plugin.File{Weights: []*graph.Weight{experts, gaussian("blk.0.attn_q.weight", 32, 2)}}
	out := lo.Must(RequantizeToRun(file, "Q8_0", false))
	assert.Same(t, experts, out.Weights[0])
	assert.Equal(t, dtype.Q80, out.Weights[1].Type)
	assert.Equal(t, dtype.Q80, lo.Must(RequantizeToRun(file, "Q8_0", true)).Weights[0].Type)
}

// The test tools' llama-quantize is older than this tensor. Today's counts it as it does attn_qkv.
func TestValuesFusedWithAGateAreMixedAsValues(t *testing.T) {
	types := func(name string) []dtype.Type {
		file := lo.Must(Requantize(skeleton{"qwen35", 9, 0, 1, 256, "", []string{name, "attn_v"}}.file(), "Q4_K_M", false))
		return lo.Map(file.Weights, func(w *graph.Weight, _ int) dtype.Type { return w.Type })
	}
	assert.Equal(t, types("attn_qkv"), types("attn_qkv_gate"))
}
