package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

// adapterFlags name LoRA adapters, as llama.cpp's do.
type adapterFlags struct{ plain, scaled []string }

func (f *adapterFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.plain, "lora", nil, "add this LoRA `ADAPTER`: a GGUF file, a PEFT folder or hf:OWNER/REPO; may be repeated")
	flags.StringSliceVar(&f.scaled, "lora-scaled", nil, "add an adapter at another strength, as `ADAPTER:SCALE`")
}

func (f *adapterFlags) given() bool { return len(f.plain)+len(f.scaled) > 0 }

// files lists what the adapters are read from.
func (f *adapterFlags) files(env environ.Snapshot) (paths []string) {
	for _, ref := range f.plain {
		paths = append(paths, modelfile.Files(ref, env)...)
	}
	for _, both := range f.scaled {
		paths = append(paths, modelfile.Files(both[:max(strings.LastIndexByte(both, ':'), 0)], env)...)
	}
	return paths
}

func (f *adapterFlags) options() (options []jacquard.Option, _ error) {
	for _, ref := range f.plain {
		options = append(options, jacquard.WithAdapter(ref, 1))
	}
	for _, both := range f.scaled {
		colon := strings.LastIndexByte(both, ':') // a reference or a path may have others
		scale, err := strconv.ParseFloat(both[colon+1:], 32)
		if colon <= 0 || err != nil || math.IsNaN(scale) || math.IsInf(scale, 0) {
			return nil, usageError{fmt.Errorf("--lora-scaled is %q, but must have the form ADAPTER:SCALE, such as style.gguf:0.5", both)}
		}
		options = append(options, jacquard.WithAdapter(both[:colon], float32(scale)))
	}
	return options, nil
}
