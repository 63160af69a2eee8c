package hub

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
)

const (
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"
	maxJSON     = 64 << 20
)

// obtainFunc makes one of a repository's files local, and returns its path.
type obtainFunc func(name string) (string, error)

// gather obtains those of a repository's files that make up the model, and
// returns the name to open: a GGUF's, or "." for the folder. It serves for the
// hub's list and for a cached snapshot's alike.
func gather(files []string, wanted string, obtain obtainFunc) (string, error) {
	hasWeights := slices.Contains(files, weightsFile) || slices.Contains(files, indexFile)
	hasConfig := slices.Contains(files, "config.json") && slices.Contains(files, "tokenizer.json")
	if wanted == "" && hasWeights && hasConfig {
		return ".", gatherFolder(files, obtain)
	}
	name, err := chooseGGUF(files, wanted)
	if err != nil {
		return "", err
	}
	parts := gguf.Parts(name)
	return parts[0], obtainAll(files, parts, obtain)
}

// gatherFolder obtains the weights last, so that a snapshot that has them is whole.
func gatherFolder(files []string, obtain obtainFunc) error {
	small := slices.DeleteFunc([]string{
		"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
		"special_tokens_map.json", "chat_template.jinja", "chat_template.json",
	}, func(name string) bool { return !slices.Contains(files, name) })
	if slices.Contains(files, weightsFile) {
		return obtainAll(files, append(small, weightsFile), obtain)
	}
	local, err := obtain(indexFile)
	if err != nil {
		return err
	}
	weights, err := safetensors.Shards(local)
	if err != nil {
		return err
	}
	return obtainAll(files, append(small, weights...), obtain)
}

func obtainAll(files, names []string, obtain obtainFunc) error {
	sorted := slices.Sorted(slices.Values(files))
	for _, name := range names {
		if _, ok := slices.BinarySearch(sorted, name); !ok {
			return fmt.Errorf("the model is incomplete: the repository lacks %q", name)
		}
	}
	for _, name := range names {
		if _, err := obtain(name); err != nil {
			return err
		}
	}
	return nil
}

func chooseGGUF(files []string, wanted string) (string, error) {
	if slices.Contains(files, wanted) && wanted != "" {
		return wanted, nil
	}
	var models []string
	for _, name := range files {
		if wanted != "" && strings.EqualFold(name, wanted) {
			return name, nil
		}
		if isModel(name) {
			models = append(models, gguf.FirstPart(name))
		}
	}
	slices.Sort(models)
	models = slices.Compact(models)
	var list strings.Builder
	for _, name := range models {
		if checkName(name) != nil {
			name = strconv.Quote(name) // keeps a server's control characters off the terminal
		}
		list.WriteString("\n  " + name)
	}
	switch {
	case len(models) == 0 && wanted != "":
		return "", errors.New("the repository has no GGUF files")
	case len(models) == 0:
		return "", fmt.Errorf("the repository has neither a GGUF file nor all of config.json, tokenizer.json and %s", weightsFile)
	case wanted != "":
		return "", fmt.Errorf("the repository has no such file; it has:%s", &list)
	case len(models) > 1:
		return "", fmt.Errorf("the repository has %d GGUF models; add a slash and one of these to its name:%s", len(models), &list)
	}
	return models[0], nil
}

func isGGUF(name string) bool { return strings.EqualFold(path.Ext(name), ".gguf") }

// isModel leaves out the vision projectors and importance matrices that are
// published beside models, in the same format.
func isModel(name string) bool {
	base := strings.ToLower(path.Base(name))
	return isGGUF(name) && !strings.Contains(base, "mmproj") &&
		!strings.HasPrefix(base, "imatrix") && !strings.HasSuffix(base, ".imatrix.gguf")
}
