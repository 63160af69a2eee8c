package modelfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/lfs"
)

// generationKeys says in GGUF's keys how a folder's generation_config.json has its model sampled.
func generationKeys(dir string) (plugin.Metadata, error) {
	path := filepath.Join(dir, "generation_config.json")
	text, err := lfs.ReadText(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return plugin.Metadata{}, nil
	}
	if err != nil {
		return nil, err
	}
	var config map[string]json.RawMessage
	if err := json.Unmarshal(text, &config); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", path, err)
	}
	md := plugin.Metadata{}
	carry[float32](md, gguf.KeyTemperature, config["temperature"])
	carry[int32](md, gguf.KeyTopK, config["top_k"])
	carry[float32](md, gguf.KeyTopP, config["top_p"])
	carry[float32](md, gguf.KeyMinP, config["min_p"])
	carry[float32](md, gguf.KeyRepeatPenalty, config["repetition_penalty"])
	carry[[]int32](md, gguf.KeySuppressed, config["suppress_tokens"])
	carry[[]int32](md, gguf.KeySuppressedFirst, config["begin_suppress_tokens"])
	carryBadWords(md, config["bad_words_ids"], config["eos_token_id"])
	if names := unsupported(config); names != nil {
		md[gguf.KeyUnsupported] = strings.Join(names, ", ")
	}
	if md[gguf.KeyRepeatPenalty] != nil {
		md[gguf.KeyRepeatLastN] = int32(-1) // transformers looks at the whole sequence
	}
	switch sampled := string(config["do_sample"]); {
	case sampled == "false":
		md[gguf.KeyTemperature] = float32(0)
	case sampled == "true" && md[gguf.KeyTemperature] == nil:
		md[gguf.KeyTemperature] = float32(1)
	}
	return md, nil
}

// carry keeps a value of another type as its text, so that opening the model can say what it passes over.
func carry[T any](md plugin.Metadata, key string, text json.RawMessage) {
	var value T
	switch {
	case text == nil || string(text) == "null":
	case json.Unmarshal(text, &value) == nil:
		md[key] = value
	default:
		md[key] = string(text)
	}
}

// carryBadWords leaves out a word that is just a token that ends the reply, as transformers does.
func carryBadWords(md plugin.Metadata, text, eos json.RawMessage) {
	if text == nil {
		return
	}
	var words [][]int32
	if json.Unmarshal(text, &words) != nil || slices.ContainsFunc(slices.Concat(words...), func(id int32) bool { return id < 0 }) {
		md[gguf.KeyBadWords] = string(text)
		return
	}
	var ends []int32
	if json.Unmarshal(eos, &ends) != nil {
		_ = json.Unmarshal(fmt.Appendf(nil, "[%s]", eos), &ends) // the tokenizer reports one that is no id
	}
	var flat []int32
	for _, word := range words {
		if len(word) != 1 || !slices.Contains(ends, word[0]) {
			flat = append(append(flat, word...), gguf.WordEnd)
		}
	}
	if flat != nil {
		md[gguf.KeyBadWords] = flat
	}
}

// idleAt has transformers' other ways to change a reply, each with the number at which it does nothing, if there is one.
var idleAt = map[string]any{
	"typical_p": 1.0, "epsilon_cutoff": 0.0, "eta_cutoff": 0.0, "num_beams": 1.0, "penalty_alpha": 0.0, "guidance_scale": 1.0,
	"no_repeat_ngram_size": 0.0, "min_length": 0.0, "min_new_tokens": 0.0,
	"sequence_bias": nil, "stop_strings": nil, "forced_bos_token_id": nil, "exponential_decay_length_penalty": nil,
}

// unsupported lists those that a file uses.
func unsupported(config map[string]json.RawMessage) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(idleAt)) {
		var value any
		_ = json.Unmarshal(config[name], &value) // an absent one stays nil
		list, isList := value.([]any)
		if value == nil || isList && len(list) == 0 || value == idleAt[name] {
			continue
		}
		names = append(names, name)
	}
	return names
}
