package jacquard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/diag/suggest"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
)

// Pull downloads hf:OWNER/REPO[/FILE] into the Hugging Face cache, and returns its path.
// Files that are there already are read, and fetched again if their checksums are wrong.
func Pull(ctx context.Context, ref string, options ...Option) (string, error) {
	o := newConfig(options).hubOptions()
	o.Verify = true
	return hub.Fetch(ctx, ref, o)
}

func (c *config) hubOptions() hub.Options {
	return hub.Options{
		Env:      c.env,
		Progress: func(file string, done, total int64) { c.report("downloading "+file)(done, total) },
		Checking: func(file string, done, total int64) { c.report("checking "+file)(done, total) },
	}
}

// Quantize writes the model ref to the GGUF file out, in the type that
// [WithQuant] names. The file is written whole or not at all, and never over a file of the model.
func Quantize(ctx context.Context, ref, out string, options ...Option) (err error) {
	c := newConfig(options)
	if c.quant == "" {
		return errors.New("no type to quantise to; pass WithQuant")
	}
	registry, err := c.registry()
	if err != nil {
		return err
	}
	file, mapping, err := c.openFile(ctx, registry, ref)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, mapping.Close()) }()
	if err := atomicfile.Spare(out, modelfile.Files(ref, c.env)...); err != nil {
		return err
	}
	return atomicfile.Write(out, func(w io.Writer) error {
		return gguf.Write(ctx, w, file, c.report("quantising"))
	})
}

// openFile fetches and maps a model, and presents it as the options ask.
func (c *config) openFile(ctx context.Context, registry *plugin.Registry, ref string) (*plugin.File, *modelfile.Model, error) {
	// A wrong type shows before a long download.
	if _, err := modelfile.ParseTarget(c.quant); c.quant != "" && err != nil {
		return nil, nil, err
	}
	stored, err := c.openStored(ctx, registry, ref)
	if err != nil {
		return nil, nil, err
	}
	file, err := c.present(stored.File)
	if err != nil {
		return nil, nil, errors.Join(err, stored.Close())
	}
	return file, stored, nil
}

func (c *config) openStored(ctx context.Context, registry *plugin.Registry, ref string) (*modelfile.Model, error) {
	if !hub.IsRef(ref) {
		return modelfile.Open(ref, registry)
	}
	path, err := hub.Fetch(ctx, ref, c.hubOptions())
	if err != nil {
		return nil, err
	}
	stored, err := modelfile.Open(path, registry)
	if err != nil {
		return nil, fmt.Errorf("%w\nIf the cached copy is damaged, this repairs it: jacquard pull %s", err, ref)
	}
	return stored, nil
}

// present gives a stored model the metadata and the type that were asked for.
func (c *config) present(stored plugin.File) (*plugin.File, error) {
	metadata, err := modelfile.Override(stored.Metadata, c.metadata)
	if err != nil {
		return nil, err
	}
	c.warnOfStrayKeys(stored.Metadata)
	file := &plugin.File{Metadata: metadata, Weights: stored.Weights}
	if c.quant == "" {
		return file, nil
	}
	target, err := modelfile.ParseTarget(c.quant)
	if err != nil {
		return nil, err
	}
	return modelfile.Requantize(file, target, c.pure)
}

// warnOfStrayKeys speaks up for overrides that look like slips. Many keys are
// optional, so that the file lacks one is no reason by itself.
func (c *config) warnOfStrayKeys(stored plugin.Metadata) {
	const typoEdits = 2
	architecture, _ := stored.String("general.architecture")
	for _, key := range slices.Sorted(maps.Keys(c.metadata)) {
		group, _, _ := strings.Cut(key, ".")
		switch near := suggest.Within(key, slices.Collect(maps.Keys(stored)), typoEdits); {
		case stored[key] != nil:
		case !slices.Contains([]string{architecture, "general", "tokenizer"}, group):
			c.logger.Warn("an override is for another architecture, so it has no effect", "key", key, "architecture", architecture)
		case near != "":
			c.logger.Warn("an override adds a key that is much like one of the model's", "key", key, "like", near)
		}
	}
}

// inspect describes a model from its header. The network can build graphs, but
// its weights cannot be read.
func (c *config) inspect(registry *plugin.Registry, ref string) (network plugin.Network, facts capabilities.Model, err error) {
	if hub.IsRef(ref) {
		path, ok := hub.Cached(ref, c.env)
		if !ok {
			return nil, facts, fmt.Errorf("%s is not in the cache; fetch it with: jacquard pull %[1]s", ref)
		}
		ref = path
	}
	stored, err := modelfile.OpenHeader(ref, registry)
	if err != nil {
		return nil, facts, err
	}
	defer func() { err = errors.Join(err, stored.Close()) }()
	file, err := c.present(stored.File)
	if err != nil {
		return nil, facts, err
	}
	return describe(registry, file)
}

// describe has the file's architecture check it.
func describe(registry *plugin.Registry, file *plugin.File) (plugin.Network, capabilities.Model, error) {
	name, _ := file.Metadata.String("general.architecture")
	architecture, err := registry.Architecture(name)
	if err != nil {
		return nil, capabilities.Model{}, err
	}
	network, err := architecture.Load(file)
	if err != nil {
		return nil, capabilities.Model{}, err
	}
	facts := network.Facts()
	var types []string
	for _, w := range file.Weights {
		if len(w.Shape) > 1 {
			types = append(types, strings.ToLower(w.Type.String()))
		}
	}
	slices.Sort(types)
	facts.WeightTypes = slices.Compact(types)
	return network, facts, nil
}
