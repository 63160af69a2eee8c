package testmodel

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// EncoderContext is the most tokens that a tiny encoder takes.
const EncoderContext = 100

// encoder is a tiny model that embeds or ranks, as sentence-transformers keeps one.
type encoder struct {
	spec
	// class is transformers', and pooling is empty for a cross-encoder.
	class, pooling string
	dense          []denseLayer
	normalize      bool
	// settings is config_sentence_transformers.json.
	settings config
}

type denseLayer struct {
	width int
	// A plain one has no bias and no activation.
	plain bool
}

func bertSpec(modelType string, width, heads int, extra config) spec {
	return spec{modelType: modelType, layers: 2, width: width, feedForward: 96, heads: heads, kvHeads: heads, headSize: width / heads, vocabulary: 320, extra: extra}
}

var (
	searchPrompts = config{"query": "query: ", "passage": "passage: ", "topic": "the topic of "}

	encoders = map[string]encoder{
		"bert": {spec: bertSpec("bert", 64, 2, nil), class: "BertModel", pooling: "mean_tokens", normalize: true, settings: config{"prompts": searchPrompts}},
		"xlm-roberta": {
			spec: bertSpec("xlm-roberta", 96, 4, nil), class: "XLMRobertaModel", pooling: "cls_token", dense: []denseLayer{{width: 40}},
			settings: config{"prompts": searchPrompts, "default_prompt_name": "topic"},
		},
		"bert-reranker": {
			spec:  bertSpec("bert", 64, 2, config{"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}),
			class: "BertForSequenceClassification",
		},
		"xlm-roberta-reranker": {spec: bertSpec("xlm-roberta", 64, 1, nil), class: "XLMRobertaForSequenceClassification"},
		"qwen3-embedding": {
			spec:  spec{modelType: "qwen3", layers: 2, width: 64, feedForward: 96, heads: 4, kvHeads: 2, headSize: 32, vocabulary: 320},
			class: "Qwen3ForCausalLM", pooling: "lasttoken", normalize: true, settings: config{"prompts": searchPrompts},
		},
		"embeddinggemma": {
			spec: spec{
				modelType: "gemma3_text", layers: 6, width: 64, feedForward: 64, heads: 2, kvHeads: 1, headSize: 64, vocabulary: 320, tied: true,
				extra: config{"use_bidirectional_attention": true, "sliding_window": 16, "query_pre_attn_scalar": 64, "rope_theta": 1e6, "rope_local_base_freq": 1e4},
			},
			class: "Gemma3TextModel", pooling: "mean_tokens", dense: []denseLayer{{96, true}, {64, true}}, normalize: true, settings: config{"prompts": searchPrompts},
		},
	}
)

// Encoders lists the tiny models that embed, and those that rank, whose names end in "-reranker".
func Encoders() []string { return slices.Sorted(maps.Keys(encoders)) }

// Encoder writes one of those as a folder that lasts for the test.
func Encoder(t T, name string) string {
	t.Helper()
	e, ok := encoders[name]
	if !ok {
		t.Fatalf("there is no tiny encoder %q", name)
	}
	dir := t.TempDir()
	must(t, e.write(dir))
	return dir
}

func (e encoder) write(dir string) error {
	files, tensors := map[string]any{}, map[string][]*graph.Weight{}
	c, tokenizer := e.config(), e.tokenizer()
	if e.modelType == "bert" || e.modelType == "xlm-roberta" {
		tensors[""] = e.bertTensors(c)
	} else {
		e.tied = true // the real ones have no lm_head, whatever their config says
		tensors[""] = e.tensors(dtype.F32, dtype.F32)
		for _, w := range tensors[""] {
			w.Name = strings.TrimPrefix(w.Name, "model.")
		}
	}
	c["architectures"], tokenizer["tokenizer_config.json"]["model_max_length"] = []string{e.class}, EncoderContext
	files["config.json"] = c
	for name, content := range tokenizer {
		files[name] = content
	}
	if e.pooling != "" {
		e.addModules(files, tensors)
	}
	for name, content := range files {
		if err := os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755); err != nil {
			return err
		}
		if err := writeJSON(filepath.Join(dir, name), content); err != nil {
			return err
		}
	}
	for folder, list := range tensors {
		if err := writeSafetensors(filepath.Join(dir, folder, "model.safetensors"), list); err != nil {
			return err
		}
	}
	return nil
}

func (e encoder) addModules(files map[string]any, tensors map[string][]*graph.Weight) {
	modules := []config{{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}}
	add := func(class string) (folder string) {
		n := len(modules)
		folder = fmt.Sprint(n, "_", class)
		modules = append(modules, config{"idx": n, "name": fmt.Sprint(n), "path": folder, "type": "sentence_transformers.models." + class})
		return folder
	}
	pooling := config{"word_embedding_dimension": e.width, "pooling_mode_mean_tokens": false}
	pooling["pooling_mode_"+e.pooling] = true
	files[add("Pooling")+"/config.json"] = pooling
	width := e.width
	for _, d := range e.dense {
		folder, activation := add("Dense"), "torch.nn.modules.activation.Tanh"
		if d.plain {
			activation = "torch.nn.modules.linear.Identity"
		}
		files[folder+"/config.json"] = config{"in_features": width, "out_features": d.width, "bias": !d.plain, "activation_function": activation}
		addLinear("linear", width, d.width, !d.plain, func(name string, shape ...int) { tensors[folder] = append(tensors[folder], randomF32(name, shape)) })
		width = d.width
	}
	if e.normalize {
		add("Normalize")
	}
	files["modules.json"], files["config_sentence_transformers.json"] = modules, e.settings
	files["sentence_bert_config.json"] = config{"max_seq_length": EncoderContext, "do_lower_case": false}
}

func randomF32(name string, shape []int) *graph.Weight {
	return &graph.Weight{Name: name, Type: dtype.F32, Shape: shape, Source: newNoise(strings.ToLower(name), dtype.F32, shape)}
}

// bertTensors also puts the config in BERT's terms.
func (e encoder) bertTensors(c config) (list []*graph.Weight) {
	positions, types, prefix, pooler, classifier := EncoderContext+28, 2, "", "pooler.dense", "classifier"
	for _, key := range []string{"rms_norm_eps", "num_key_value_heads", "attention_bias", "mlp_bias", "bos_token_id", "eos_token_id"} {
		delete(c, key)
	}
	if e.modelType == "xlm-roberta" {
		types, c["pad_token_id"] = 1, 1
	}
	maps.Copy(c, config{"hidden_act": "gelu", "layer_norm_eps": 1e-5, "max_position_embeddings": positions, "type_vocab_size": types})
	add := func(name string, shape ...int) { list = append(list, randomF32(name, shape)) }
	norm := func(name string) {
		add(name+".LayerNorm.weight", e.width)
		add(name+".LayerNorm.bias", e.width)
	}
	if e.pooling == "" {
		prefix, pooler, c["id2label"] = "bert.", "bert."+pooler, config{"0": "LABEL_0"}
		if types == 1 {
			prefix, pooler, classifier = "roberta.", "classifier.dense", "classifier.out_proj"
		}
		addLinear(classifier, e.width, 1, true, add)
	}
	addLinear(pooler, e.width, e.width, true, add)
	add(prefix+"embeddings.word_embeddings.weight", e.width, e.vocabulary)
	add(prefix+"embeddings.position_embeddings.weight", e.width, positions)
	add(prefix+"embeddings.token_type_embeddings.weight", e.width, types)
	norm(prefix + "embeddings")
	for i := range e.layers {
		layer := fmt.Sprint(prefix, "encoder.layer.", i, ".")
		for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
			addLinear(layer+"attention."+name, e.width, e.width, true, add)
		}
		addLinear(layer+"intermediate.dense", e.width, e.feedForward, true, add)
		addLinear(layer+"output.dense", e.feedForward, e.width, true, add)
		norm(layer + "attention.output")
		norm(layer + "output")
	}
	return list
}
