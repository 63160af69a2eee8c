// Package testmodel builds models with random weights: tiny ones for tests, and
// ones of a published model's shape for benchmarks. A name always gives the same
// bytes, so that an oracle's results for it can be recorded.
package testmodel

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
	"github.com/jacquard/jacquard/models/deepseek2"
	"github.com/jacquard/jacquard/models/deepseek4"
	"github.com/jacquard/jacquard/models/gemma"
	"github.com/jacquard/jacquard/models/gptoss"
	"github.com/jacquard/jacquard/models/llama"
	"github.com/jacquard/jacquard/models/mistral3"
	"github.com/jacquard/jacquard/models/phi3"
	"github.com/jacquard/jacquard/models/qwen2"
	"github.com/jacquard/jacquard/models/qwen3"
	"github.com/jacquard/jacquard/models/qwen35"
	"github.com/jacquard/jacquard/models/smollm3"
)

// Names lists the tiny models. All but "llama-odd" can be quantised.
func Names() []string { return slices.Sorted(maps.Keys(tiny)) }

// Shapes lists the models of benchmark size.
func Shapes() []string { return slices.Sorted(maps.Keys(shapes)) }

// File gives any model by name, with every matrix in one type and the vectors in
// F32. Its rows are made as they are read, so it takes no memory to speak of.
func File(name string, typ dtype.Type) (*plugin.File, error) {
	s, ok := tinySpec(name)
	if !ok {
		s, ok = shapes[name]
		if !ok {
			return nil, fmt.Errorf("there is no random model %q; the shapes are %s, and the tiny models %s",
				name, strings.Join(Shapes(), ", "), strings.Join(Names(), ", "))
		}
	}
	if !quant.CanEncode(typ) {
		return nil, fmt.Errorf("%s cannot be written here; write BF16 and convert that with llama-quantize", typ)
	}
	if block := typ.BlockValues(); s.width%block != 0 || s.feedForward%block != 0 || s.heads*s.headSize%block != 0 ||
		s.perLayerWidth%block != 0 || s.expertFeedForward%block != 0 {
		return nil, fmt.Errorf("%s has rows that are not a multiple of %d, as %s needs", name, block, typ)
	}
	file, err := s.file(typ)
	if err != nil {
		return nil, err
	}
	maps.Copy(file.Metadata, newVocabulary(s.vocabulary).metadata())
	file.Metadata["general.name"] = name + " (random weights)"
	return file, nil
}

// file has no vocabulary.
func (s spec) file(typ dtype.Type) (*plugin.File, error) {
	config, err := json.Marshal(s.config())
	if err != nil {
		return nil, err
	}
	tensors := s.tensors(typ, dtype.F32)
	if _, ok := s.family.(gptOSS); ok {
		tensors = lo.FlatMap(tensors, separateStack)
	}
	return Architecture(s.modelType).(plugin.Importer).Import(config, tensors)
}

// Architecture returns the family that reads a model_type or a GGUF architecture, or nil.
func Architecture(name string) plugin.Architecture {
	for _, a := range []plugin.Architecture{
		deepseek2.New(), gptoss.New(),
		deepseek4.New(), gemma.New3(), gemma.New4(), llama.New(), qwen2.New(), qwen3.New(), qwen3.NewExperts(), qwen35.New(), qwen35.NewExperts(),
		mistral3.New(), phi3.New(), qwen35.NewNext(), smollm3.New(),
	} {
		if a.Name() == name || slices.Contains(a.(plugin.Importer).ModelTypes(), name) {
			return a
		}
	}
	return nil
}

// Write saves a model as a GGUF file.
func Write(ctx context.Context, path string, file *plugin.File) error {
	return atomicfile.Write(path, func(w io.Writer) error { return gguf.Write(ctx, w, file, nil) })
}

// config is the model's config.json.
func (s spec) config() config {
	c := config{
		"model_type":              s.modelType,
		"num_hidden_layers":       s.layers,
		"hidden_size":             s.width,
		"intermediate_size":       s.feedForward,
		"num_attention_heads":     s.heads,
		"num_key_value_heads":     s.kvHeads,
		"vocab_size":              s.vocabulary,
		"max_position_embeddings": cmp.Or(s.context, Context),
		"hidden_act":              "silu",
		"rms_norm_eps":            1e-5,
		"tie_word_embeddings":     s.tied,
		"attention_bias":          s.attentionBias,
		"mlp_bias":                s.feedForwardBias,
		"bos_token_id":            s.vocabulary - specials,
		"eos_token_id":            s.vocabulary - 1,
	}
	if s.heads*s.headSize != s.width {
		c["head_dim"] = s.headSize
	}
	if s.isGemma() {
		s.addGemmaConfig(c)
	}
	if s.family != nil {
		s.family.addConfig(s, c)
	}
	maps.Copy(c, s.extra)
	if s.served > 0 {
		return s.assistantConfig(c)
	}
	if s.textPrefix != "" {
		return config{"model_type": strings.TrimSuffix(s.modelType, "_text"), "text_config": c}
	}
	return c
}
