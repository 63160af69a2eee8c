package modelfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/reply/sample"
)

// generationKeys says in GGUF's keys how a folder's generation_config.json has its model sampled.
func generationKeys(dir string) (plugin.Metadata, error) {
	path := filepath.Join(dir, "generation_config.json")
	text, err := readConfig(path)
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
	carry[float32](md, sample.KeyTemperature, config["temperature"])
	carry[int32](md, sample.KeyTopK, config["top_k"])
	carry[float32](md, sample.KeyTopP, config["top_p"])
	carry[float32](md, sample.KeyMinP, config["min_p"])
	carry[float32](md, sample.KeyRepeatPenalty, config["repetition_penalty"])
	carry[[]int32](md, sample.KeySuppressed, config["suppress_tokens"])
	carry[[]int32](md, sample.KeySuppressedFirst, config["begin_suppress_tokens"])
	if md[sample.KeyRepeatPenalty] != nil {
		md[sample.KeyRepeatLastN] = int32(-1) // transformers looks at the whole sequence
	}
	switch sampled := string(config["do_sample"]); {
	case sampled == "false":
		md[sample.KeyTemperature] = float32(0)
	case sampled == "true" && md[sample.KeyTemperature] == nil:
		md[sample.KeyTemperature] = float32(1)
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
