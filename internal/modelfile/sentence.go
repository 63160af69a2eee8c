package modelfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/lfs"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

const poolingKey = "pooling_type"

// poolings gives that key for each of sentence-transformers' modes, in its spellings of today and of old.
var poolings = map[string]uint32{"mean": 1, "mean_tokens": 1, "cls": 2, "cls_token": 2, "lasttoken": 3}

// sentence is what sentence-transformers keeps in a folder beside transformers' files.
type sentence struct {
	dir string
	// keys lack the architecture's prefix. They are empty if no module pools.
	keys  plugin.Metadata
	dense []*graph.Weight
	// skipsPrompt says that the pooling leaves a prompt's tokens out.
	skipsPrompt bool
	// strange is a module that takes the place of a pooling, as in SPLADE and ColBERT.
	strange string
}

type module struct{ Path, Type string }

// lastName is a Python class's name without its package, which changes from release to release.
func lastName(class string) string { return class[strings.LastIndex(class, ".")+1:] }

// read leaves into as it is if an optional file is absent.
func (s *sentence) read(name string, optional bool, into any) error {
	text, err := lfs.ReadText(filepath.Join(s.dir, name), maxConfigBytes)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w; download the model's whole folder", name, err)
	}
	return nil
}

func (o opener) readSentence(dir string) (*sentence, error) {
	s := &sentence{dir: dir, keys: plugin.Metadata{}}
	var modules []module
	err := s.read("modules.json", true, &modules)
	if err != nil || !slices.ContainsFunc(modules, func(m module) bool { return lastName(m.Type) == "Pooling" }) {
		other, _ := lo.Find(modules, func(m module) bool { return lastName(m.Type) != "Transformer" })
		s.strange = other.Type
		return s, err
	}
	s.keys["text.normalize"] = false
	for i, m := range modules {
		switch class := lastName(m.Type); {
		case m.Path != "" && !filepath.IsLocal(m.Path):
			err = fmt.Errorf("modules.json names %.80q, which is outside the folder", m.Path)
		case i == 0 && class == "Transformer" && m.Path == "":
		case i == 1 && class == "Pooling":
			err = s.readPooling(m.Path)
		case i > 1 && class == "Dense":
			err = s.readDense(o, m.Path, fmt.Sprint("dense_", i))
		case i > 1 && i == len(modules)-1 && class == "Normalize":
			s.keys["text.normalize"] = true
		default:
			err = fmt.Errorf("module %d (%.80q in modules.json) is not supported; the order must be Transformer, Pooling, any Dense, and Normalize", i, m.Type)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *sentence) readPooling(folder string) error {
	name := filepath.Join(folder, configName)
	var config map[string]any
	if err := s.read(name, false, &config); err != nil {
		return err
	}
	var modes []string
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && config[key] == true {
			modes = append(modes, mode)
		}
	}
	if mode := config["pooling_mode"]; mode != nil {
		modes = strings.Fields(strings.Trim(fmt.Sprint(mode), "[]")) // a name, or a list of them
	}
	mode := cmp.Or(strings.Join(modes, "+"), "mean")
	if poolings[mode] == 0 {
		return fmt.Errorf("%s: the pooling %.80q is not supported; mean, cls and lasttoken are", name, mode)
	}
	s.keys[poolingKey], s.skipsPrompt = poolings[mode], config["include_prompt"] == false && mode != "lasttoken"
	return nil
}

// readDense copies the layer's tensors, which are small, so that only the model's own files stay mapped.
func (s *sentence) readDense(o opener, folder, name string) (err error) {
	config := struct {
		Activation string `json:"activation_function"`
		Residual   bool   `json:"use_residual"`
	}{Activation: "Tanh"}
	if err := s.read(filepath.Join(folder, configName), false, &config); err != nil {
		return err
	}
	switch activation := lastName(config.Activation); {
	case config.Residual:
		return fmt.Errorf("%s: a dense layer with a residual (use_residual) is not supported", folder)
	case activation == "Tanh":
		s.keys[name+"_tanh"] = true
	case activation != "Identity":
		return fmt.Errorf("%s: the activation %.80q is not supported; Tanh and Identity are", folder, activation)
	}
	tensors, err := lo.Ternary(o.headerOnly, safetensors.OpenHeader, safetensors.Open)(filepath.Join(s.dir, folder, "model"+safetensorsSuffix))
	if err != nil {
		return fmt.Errorf("the dense layer %s: %w", folder, err)
	}
	defer func() { err = errors.Join(err, tensors.Close()) }()
	if !slices.ContainsFunc(tensors.Weights, func(w *graph.Weight) bool { return w.Name == "linear.weight" }) {
		return fmt.Errorf("the dense layer %s lacks tensor linear.weight; download it again", folder)
	}
	o.fill(tensors.Weights)
	for _, w := range tensors.Weights {
		w.Name = name + strings.TrimPrefix(w.Name, "linear")
		if !o.headerOnly {
			err = errors.Join(err, bringIntoMemory(w))
		}
	}
	s.dense = append(s.dense, widenVectors(tensors.Weights)...)
	return err
}

func bringIntoMemory(w *graph.Weight) error {
	data := make([]byte, w.Bytes())
	return mmap.Guard(func() error {
		rows, err := w.Source.Rows(0, w.Rows(), data)
		copy(data, rows)
		w.Source = graph.Memory{Data: data, RowBytes: w.RowBytes()}
		return err
	})
}

// headless presents a decoder that embeds as one whose logits need no matrix of their own, since it is never asked for any.
func (s *sentence) headless(config []byte, tensors []*graph.Weight) ([]byte, []*graph.Weight) {
	var fields map[string]json.RawMessage
	if len(s.keys) == 0 || json.Unmarshal(config, &fields) != nil || fields == nil {
		return config, tensors
	}
	fields["tie_word_embeddings"] = json.RawMessage("true")
	return lo.Must(json.Marshal(fields)), lo.Reject(tensors, func(w *graph.Weight, _ int) bool { return strings.HasPrefix(w.Name, "lm_head.") })
}

// addTo gives a model that pools the folder's keys and dense layers.
func (s *sentence) addTo(file *plugin.File) error {
	architecture, _ := file.Metadata.String("general.architecture")
	if len(s.keys) == 0 && file.Metadata[architecture+"."+poolingKey] == nil {
		return nil
	}
	if s.strange != "" {
		return fmt.Errorf("the module %.80q in modules.json is not supported; a model that embeds needs Transformer and Pooling", s.strange)
	}
	if err := s.readSettings(); err != nil {
		return err
	}
	for key, value := range s.keys {
		file.Metadata[architecture+"."+key] = value
	}
	file.Weights = append(file.Weights, s.dense...)
	return nil
}

func (s *sentence) readSettings() error {
	var words struct {
		Longest float64 `json:"model_max_length"`
	}
	var transformer struct {
		Longest   float64 `json:"max_seq_length"`
		Lowercase bool    `json:"do_lower_case"`
	}
	var whole struct {
		Prompts map[string]string `json:"prompts"`
		Default string            `json:"default_prompt_name"`
		Scoring string            `json:"activation_fn"`
		Cut     int               `json:"truncate_dim"`
	}
	err := errors.Join(s.read("tokenizer_config.json", true, &words), s.read("sentence_bert_config.json", true, &transformer),
		s.read("config_sentence_transformers.json", true, &whole))
	if err != nil {
		return err
	}
	if whole.Cut != 0 {
		return errors.New("truncate_dim in config_sentence_transformers.json is not supported; remove it, and ask for that many dimensions")
	}
	if longest := cmp.Or(transformer.Longest, words.Longest); longest >= 1 && longest <= math.MaxInt32 {
		s.keys["text.max_length"] = uint32(longest)
	}
	if transformer.Lowercase {
		s.keys["text.lowercase"] = true
	}
	if whole.Scoring != "" {
		s.keys["text.sigmoid"] = lastName(whole.Scoring) == "Sigmoid"
	}
	names := slices.Sorted(maps.Keys(whole.Prompts))
	prompts := lo.Map(names, func(name string, _ int) string { return whole.Prompts[name] })
	switch {
	case len(lo.Compact(prompts)) == 0:
	case s.skipsPrompt:
		return errors.New("pooling that leaves out the prompt (include_prompt is false) is not supported")
	default:
		s.keys["text.prompt_names"], s.keys["text.prompts"], s.keys["text.default_prompt"] = names, prompts, whole.Default
	}
	return nil
}
