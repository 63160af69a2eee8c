package models_test

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/quant"
)

type config = map[string]any

// absent, as a change to a config, removes the field.
type absent struct{}

func configOf(t testing.TB, name string, changes config) []byte {
	c, _ := testmodel.Checkpoint(t, name)
	maps.Copy(c, changes)
	maps.DeleteFunc(c, func(_ string, value any) bool { return value == absent{} })
	data, err := json.Marshal(c)
	require.NoError(t, err)
	return append([]byte("\ufeff"), data...)
}

func importWith(t testing.TB, name string, changes config, extra ...*graph.Weight) (*plugin.File, error) {
	c, tensors := testmodel.Checkpoint(t, name)
	maps.Copy(c, changes)
	return testmodel.Architecture(c["model_type"].(string)).(plugin.Importer).Import(configOf(t, name, changes), append(tensors, extra...))
}

func TestUnsupportedConfigsAreNamed(t *testing.T) {
	for _, c := range []struct {
		changes config
		want    string
	}{
		{config{"num_local_experts": 8}, "experts"},
		{config{"hidden_act": "gelu"}, `"gelu" (hidden_act)`},
		{config{"is_causal": false}, "bidirectional"},
		{config{"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"},
		{config{"rope_parameters": config{"partial_rotary_factor": 0.25}}, "partial_rotary_factor is 0.25"},
		{config{"rope_parameters": config{"full_attention": config{}}}, "each type of layer"},
		{config{"rope_scaling": config{"type": "dynamic", "factor": 2}}, `"dynamic"`},
		{config{"rope_scaling": config{"type": "linear"}}, "lacks its factor"},
		{config{"rope_scaling": config{"rope_type": "default", "mrope_section": []int{4, 6, 6}}}, "multimodal"},
		{config{"rope_scaling": config{"rope_type": "llama3", "factor": -8}}, "negative"},
		{config{"hidden_size": absent{}}, "hidden_size is missing"},
		{config{"num_attention_heads": 0}, "num_attention_heads is missing or 0"},
		{config{"num_attention_heads": -4}, "num_attention_heads"},
		{config{"num_hidden_layers": 4_000_000_000}, "num_hidden_layers is 4000000000"},
		{config{"head_dim": 4_000_000_000}, "the head size is 4000000000"},
		{config{"head_dim": 48}, "does not divide into heads of 48"},
		{config{"model_type": "mistral", "layer_types": []string{"sliding_attention"}}, "layer_types lists 1"},
		{config{"model_type": "mistral", "layer_types": []string{"full_attention", "mamba"}}, `"mamba"`},
	} {
		_, err := importWith(t, "llama", c.changes)
		assert.ErrorContains(t, err, c.want, c.changes)
	}
	_, err := importWith(t, "qwen2", config{"tie_word_embeddings": false})
	assert.ErrorContains(t, err, "lm_head.weight")
	_, err = importWith(t, "llama", nil, &graph.Weight{Name: "score.weight"})
	assert.ErrorContains(t, err, "tensor score.weight has no place")
}

func TestSavedFrequenciesAreIgnored(t *testing.T) {
	f, err := importWith(t, "llama", nil, &graph.Weight{Name: "model.layers.0.self_attn.rotary_emb.inv_freq"})
	require.NoError(t, err)
	_, err = load(f)
	assert.NoError(t, err)
}

func TestWindowsFollowTransformersDefaults(t *testing.T) {
	for _, c := range []struct {
		name    string
		changes config
		want    []int
	}{
		{"mistral", config{"sliding_window": absent{}}, []int{4096, 4096}},
		{"mistral", config{"sliding_window": nil}, []int{0, 0}},
		{"llama", config{"sliding_window": 8, "use_sliding_window": true}, []int{0, 0}},
		{"qwen2", nil, []int{0, 0}},
		{"qwen2", config{"use_sliding_window": true}, []int{0, 16}},
		{"qwen2", config{"use_sliding_window": true, "max_window_layers": absent{}}, []int{0, 0}},
	} {
		f, err := importWith(t, c.name, c.changes)
		require.NoError(t, err)
		network, err := load(f)
		require.NoError(t, err)
		var windows []int
		for _, state := range build(t, network).States {
			windows = append(windows, state.(*graph.KVCache).Window)
		}
		assert.Equal(t, c.want, windows, c.name, c.changes)
	}
}

func TestBothSpellingsOfRoPEGiveOneModel(t *testing.T) {
	old, err := importWith(t, "llama", config{"rope_theta": 5e5, "rope_scaling": config{"type": "yarn", "factor": 4}})
	require.NoError(t, err)
	present, err := importWith(t, "llama", config{
		"rope_theta": absent{}, "rope_parameters": config{"rope_type": "yarn", "factor": 4, "rope_theta": 5e5},
	})
	require.NoError(t, err)
	assert.Equal(t, old.Metadata, present.Metadata)
	assert.Equal(t, float32(5e5), present.Metadata["llama.rope.freq_base"])
}

func TestLlamaHeadsAreInterleavedInAnyRangeOfRows(t *testing.T) {
	_, tensors := testmodel.Checkpoint(t, "llama-bias")
	source := &plugin.File{Weights: tensors}
	f, err := importWith(t, "llama-bias", nil)
	require.NoError(t, err)

	var order []int // two heads of 32
	for _, head := range []int{0, 32} {
		for i := range 16 {
			order = append(order, head+i, head+16+i)
		}
	}
	for _, suffix := range []string{".weight", ".bias"} {
		stored, err := quant.DecodeWeight(weight(source, "model.layers.1.self_attn.k_proj"+suffix))
		require.NoError(t, err)
		outputs := slices.Collect(slices.Chunk(stored, len(stored)/len(order)))
		var want []float32
		for _, i := range order {
			want = append(want, outputs[i]...)
		}

		w := weight(f, "blk.1.attn_k"+suffix)
		got := make([]float32, len(want))
		for lo := 0; lo < w.Rows(); lo += 7 {
			hi := min(lo+7, w.Rows())
			rows, err := w.Source.Rows(lo, hi, make([]byte, (hi-lo)*w.RowBytes()))
			require.NoError(t, err)
			quant.Decode(dtype.F32, got[lo*w.Cols():hi*w.Cols()], rows)
		}
		assert.Equal(t, want, got, suffix)
	}
}

// FuzzImport changes config.json. What imports and loads must build.
func FuzzImport(f *testing.F) {
	names := testmodel.Names()
	for i, name := range names {
		c, _ := testmodel.Checkpoint(f, name)
		data, err := json.Marshal(c)
		require.NoError(f, err)
		f.Add(uint8(i), data)
	}
	f.Fuzz(func(t *testing.T, model uint8, data []byte) {
		c, tensors := testmodel.Checkpoint(t, names[int(model)%len(names)])
		imported, err := testmodel.Architecture(c["model_type"].(string)).(plugin.Importer).Import(data, tensors)
		if err != nil {
			return
		}
		if network, err := load(imported); err == nil {
			build(t, network)
		}
	})
}
