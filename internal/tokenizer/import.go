package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/lfs"
)

const (
	maxFileSize = 256 << 20
	maxTokens   = 1 << 22
)

// folder is what a Hugging Face folder says about its tokenizer.
type folder struct {
	tokenizer  tokenizerFile
	config     configFile // tokenizer_config.json
	specials   configFile // special_tokens_map.json
	generation idsFile    // generation_config.json
	model      idsFile    // config.json
	template   string
}

type configFile struct {
	BOS         tokenText          `json:"bos_token"`
	EOS         tokenText          `json:"eos_token"`
	Unknown     tokenText          `json:"unk_token"`
	Padding     tokenText          `json:"pad_token"`
	AddBOS      *bool              `json:"add_bos_token"`
	AddedTokens map[int]addedToken `json:"added_tokens_decoder"`
	Template    templateText       `json:"chat_template"`
}

type idsFile struct {
	BOS idList `json:"bos_token_id"`
	EOS idList `json:"eos_token_id"`
}

// Import describes the tokenizer in a Hugging Face folder by GGUF's keys.
// vocabulary is the number of rows in the model's embedding, which the list of
// tokens is padded to, or 0 to leave the list as it is.
func Import(dir string, vocabulary int) (plugin.Metadata, error) {
	f, err := readFolder(dir)
	if err != nil {
		return nil, err
	}
	md := plugin.Metadata{keyImported: true}
	if err := f.describe(md, vocabulary); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, "tokenizer.json"), err)
	}
	return md, nil
}

func readFolder(dir string) (*folder, error) {
	f := &folder{}
	err := readJSON(dir, "tokenizer.json", &f.tokenizer)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(dir, "tekken.json")); err == nil {
			return nil, fmt.Errorf("the tokenizer of %s is only in tekken.json, which is not supported; use a GGUF of the model", dir)
		}
		return nil, fmt.Errorf("%s has no tokenizer.json; transformers writes one with AutoTokenizer's save_pretrained", dir)
	}
	optional := func(err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	var processor configFile
	jinja, jinjaErr := lfs.ReadText(filepath.Join(dir, "chat_template.jinja"), maxFileSize)
	err = errors.Join(err, optional(jinjaErr),
		optional(readJSON(dir, "tokenizer_config.json", &f.config)),
		optional(readJSON(dir, "special_tokens_map.json", &f.specials)),
		optional(readJSON(dir, "generation_config.json", &f.generation)),
		optional(readJSON(dir, "config.json", &f.model)),
		optional(readJSON(dir, "chat_template.json", &processor)))
	f.template = cmp.Or(string(jinja), string(f.config.Template), string(processor.Template))
	return f, err
}

func readJSON(dir, name string, into any) error {
	data, err := lfs.ReadText(filepath.Join(dir, name), maxFileSize)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s cannot be read: %w", filepath.Join(dir, name), err)
	}
	return nil
}

func (f *folder) describe(md plugin.Metadata, size int) error {
	if err := f.tokenizer.describeRules(md); err != nil {
		return err
	}
	v, err := f.vocabulary(size)
	if err != nil {
		return err
	}
	f.describeRoles(md, v)
	f.describeFrames(md, v)
	v.describe(md, &f.tokenizer)
	if f.template != "" {
		md[keyChatTemplate] = f.template
	}
	return nil
}

func (f *folder) describeRoles(md plugin.Metadata, v *vocabulary) {
	// A role goes by name, and failing that by number.
	assign := func(key string, name tokenText, numbers ...int32) {
		if id, ok := v.ids[string(name)]; ok && name != "" {
			md[key] = uint32(id)
			v.makeSpecial(id, typeControl)
		} else if numbers = v.valid(numbers); len(numbers) > 0 {
			md[key] = uint32(numbers[0])
		}
	}
	opener, closer := f.tokenizer.PostProcessor.ends()
	ends := f.generation.EOS
	if len(ends) == 0 {
		ends = f.model.EOS
	}
	assign(keyBOS, cmp.Or(opener, f.config.BOS, f.specials.BOS), slices.Concat(f.generation.BOS, f.model.BOS)...)
	assign(keyEOS, cmp.Or(closer, f.config.EOS, f.specials.EOS), ends...)
	if id := f.tokenizer.Model.UnknownID; id != nil {
		assign(keyUnknown, "", *id)
	} else {
		assign(keyUnknown, cmp.Or(f.tokenizer.Model.Unknown, f.config.Unknown, f.specials.Unknown))
	}
	assign(keyPadding, cmp.Or(f.config.Padding, f.specials.Padding))

	addBOS := opener != ""
	if f.config.AddBOS != nil {
		addBOS = *f.config.AddBOS
	}
	md[keyAddBOS] = addBOS && md[keyBOS] != nil

	// GGUF has room for two more end tokens, and our own key for them all.
	others := slices.DeleteFunc(v.valid(ends), func(id int32) bool { return md[keyEOS] == uint32(id) })
	for i, key := range []string{keyEOT, keyEOM} {
		if i < len(others) {
			md[key], md[keyEndIDs] = uint32(others[i]), others
		}
	}
}
