package jacquard

import (
	"context"

	"github.com/jacquard/jacquard/internal/load"
)

// Pull downloads hf:OWNER/REPO[/FILE] into the Hugging Face cache, and returns its path.
// Files that are there already are read, and fetched again if their checksums are wrong.
func Pull(ctx context.Context, ref string, options ...Option) (string, error) {
	return load.Pull(ctx, ref, newConfig(options))
}

// Quantize writes the model ref to the GGUF file out, in the type that
// [WithQuant] names. The file is written whole or not at all, and never over a file of the model.
func Quantize(ctx context.Context, ref, out string, options ...Option) error {
	return load.Quantize(ctx, ref, out, newConfig(options))
}
