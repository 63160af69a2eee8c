package cli

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard/internal/modelfile/hub"
)

const repoFlag, repoFileFlag, repoDraftFlag, tokenFlag = "hf-repo", "hf-file", "hf-repo-draft", "hf-token"

// hubFlags are llama.cpp's way to name a model on the hub. They write what -m would have said.
type hubFlags struct {
	repo, file string
	// written is what they last wrote there, and displaced says that -m had written first.
	written          string
	displaced, token bool
}

// registerName adds -m, and -hf and -hff which stand for it.
func (f *modelFlags) registerName(flags *pflag.FlagSet) {
	flags.StringVarP(&f.model, "model", "m", "", modelUsage)
	part := func(field *string) func(string) error {
		return func(value string) error {
			*field = value
			f.hub.displaced = f.hub.displaced || f.model != f.hub.written
			f.model = hub.Join(f.hub.repo, f.hub.file)
			f.hub.written = f.model
			return nil
		}
	}
	flags.Func(repoFlag, "in place of -m, the hub's `OWNER/REPO[:QUANT]`; also -hf", part(&f.hub.repo))
	flags.Func(repoFileFlag, "that repository's file of this `NAME`, whatever :QUANT says; also -hff", part(&f.hub.file))
	// An error from here would repeat the token.
	flags.Func(tokenFlag, "", func(string) error {
		f.hub.token = true
		return nil
	})
	flags.Lookup(tokenFlag).Hidden = true
}

// check takes what -m holds now.
func (f *hubFlags) check(model string) error {
	switch {
	case f.token:
		return usageError{errors.New("other users can read a command line, so give the token in HF_TOKEN")}
	case f.repo != "" && (f.displaced || model != f.written):
		return usageError{errors.New("-m and -hf both name the model; give one")}
	case f.file != "" && f.repo == "":
		return usageError{errors.New("-hff needs -hf")}
	}
	return nil
}
