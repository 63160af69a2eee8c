package load

import (
	"context"
	"errors"
	"io"

	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// These tasks need a model's file and no device.

// Pull downloads a model, or verifies the copy in the cache, and returns its path.
func Pull(ctx context.Context, ref string, o *Options) (string, error) {
	registry, err := o.registry()
	if err != nil {
		return "", err
	}
	if o, err = o.withAdaptersHere(ctx); err != nil {
		return "", err
	}
	fetch := o.hubOptions(registry, func(path string) error { return o.rehearsal().examine(ctx, registry, path, nil) })
	// It may be meant for another machine or another program.
	fetch.Verify, fetch.Regardless = true, !o.MustRun
	return hub.Fetch(ctx, ref, fetch)
}

// Quantize writes a model to a GGUF file, in the type that the options name.
func Quantize(ctx context.Context, ref, out string, o *Options) (err error) {
	if o.Quant == "" {
		return errors.New("no type to quantise to; pass WithQuant")
	}
	registry, err := o.registry()
	if err != nil {
		return err
	}
	if o, err = o.withAdaptersHere(ctx); err != nil {
		return err
	}
	o.writes = true
	file, mapping, err := o.mapFile(ctx, registry, ref)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, mapping.Close()) }()
	inputs := modelfile.Files(ref, o.Env)
	for _, a := range o.Adapters {
		inputs = append(inputs, modelfile.Files(a.Path, o.Env)...)
	}
	if err := atomicfile.CheckNotInput(out, inputs...); err != nil {
		return err
	}
	return atomicfile.Write(out, func(w io.Writer) error {
		return gguf.Write(ctx, w, file, o.report("quantising"))
	})
}

// Tokenizer reads only a model's tokenizer.
func Tokenizer(ctx context.Context, ref string, o *Options) (*tokenizer.Tokenizer, error) {
	registry, err := o.registry()
	if err != nil {
		return nil, err
	}
	plain := *o
	plain.Adapters = nil
	file, mapping, err := plain.mapFile(ctx, registry, ref)
	if err != nil {
		return nil, err
	}
	words, err := tokenizer.New(file.Metadata)
	return words, errors.Join(err, mapping.Close())
}
