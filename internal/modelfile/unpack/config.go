package unpack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/internal/diag/printable"
)

const (
	schemeKey = "quantization_config"
	textKey   = "text_config"
)

// Scheme is what a config says of its quantisation that the tensors do not. The zero value is for one that says nothing.
type Scheme struct {
	// block is the rows and columns that share a scale, where their number leaves that open.
	block [2]int
}

// ReadConfig refuses a method that Tensors cannot undo. It returns the config as it would be for the unquantised model.
func ReadConfig(config []byte) (scheme Scheme, plain []byte, err error) {
	var whole, text map[string]json.RawMessage
	if err := json.Unmarshal(config, &whole); err != nil {
		return scheme, nil, err
	}
	_ = json.Unmarshal(whole[textKey], &text) // few models have it, and their families check it
	var said *quantization
	for _, part := range []map[string]json.RawMessage{text, whole} {
		if raw := part[schemeKey]; raw != nil && string(raw) != "null" {
			said = new(quantization)
			// Other methods give these fields other types, and are to be refused by their name.
			if err = json.Unmarshal(raw, said); !said.known() {
				return scheme, nil, refusal(cmp.Or(strings.ToUpper(said.Method), "another tool's method"))
			} else if err != nil {
				return scheme, nil, fmt.Errorf("its %s is malformed (%w); fetch it again", schemeKey, err)
			}
		}
		delete(part, schemeKey)
	}
	if said == nil {
		return scheme, config, nil
	}
	if scheme, err = said.scheme(); err != nil {
		return scheme, nil, err
	}
	if text != nil {
		if whole[textKey], err = json.Marshal(text); err != nil {
			return scheme, nil, err
		}
	}
	plain, err = json.Marshal(whole)
	return scheme, plain, err
}

func refusal(method string) error {
	return fmt.Errorf("the weights are quantised with %.80s, which is not supported; "+
		"use the model's unquantised, FP8 or MXFP4 folder, or a GGUF", printable.Line(method))
}

type quantization struct {
	Method string `json:"quant_method"`
	Block  [2]int `json:"weight_block_size"`

	// The rest is for compressed-tensors.
	Groups map[string]struct {
		Weights *struct {
			Type      string `json:"type"`
			Bits      int    `json:"num_bits"`
			Symmetric *bool  `json:"symmetric"`
			Block     [2]int `json:"block_structure"`
			Group     int    `json:"group_size"`
		} `json:"weights"`
	} `json:"config_groups"`
	Sparsity struct {
		Format string `json:"format"`
	} `json:"sparsity_config"`
	Transforms map[string]any `json:"transform_config"`
}

const compressedTensors = "compressed-tensors"

func (q *quantization) known() bool {
	return slices.Contains([]string{"fp8", "mxfp4", compressedTensors}, strings.ToLower(q.Method))
}

func (q *quantization) scheme() (Scheme, error) {
	refuse := func(variant string) (Scheme, error) { return Scheme{}, refusal(compressedTensors + ", " + variant) }
	switch {
	case q.Sparsity.Format != "" && q.Sparsity.Format != "dense":
		return refuse(q.Sparsity.Format)
	case len(q.Transforms) > 0:
		return refuse("rotated")
	}
	var none [2]int
	block := q.Block
	for _, name := range slices.Sorted(maps.Keys(q.Groups)) {
		w := q.Groups[name].Weights
		if w == nil {
			continue // it rounds only activations
		}
		own := w.Block
		if w.Group > 0 {
			own = [2]int{1, w.Group}
		}
		switch {
		case w.Type != "float" || w.Bits != 8:
			return refuse(fmt.Sprintf("%d-bit %s", w.Bits, w.Type))
		case w.Symmetric != nil && !*w.Symmetric:
			return refuse("asymmetric")
		case own != none && block != none && own != block:
			return refuse("blocks of several sizes")
		}
		block = cmp.Or(own, block)
	}
	return Scheme{cmp.Or(block, [2]int{128, 128})}, nil // which is transformers' default
}
