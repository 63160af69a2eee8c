package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

// planFlags say which matrix decides, and what overrides it.
type planFlags struct {
	matrix               string
	overlays             []string
	noOverlay            bool
	enable, disable, set []string
}

func (f *planFlags) register(flags *pflag.FlagSet) {
	f.registerFiles(flags)
	flags.StringArrayVar(&f.enable, "enable", nil, "turn on these `NAMES`, separated by commas; all is every exact feature that can run")
	flags.StringArrayVar(&f.disable, "disable", nil, "turn off these `NAMES`, separated by commas, or all")
	flags.StringArrayVar(&f.set, "set", nil, "set a parameter, as `FEATURE.PARAM=VALUE`")
}

// registerFiles is for the commands that look at the matrix and make no plan.
func (f *planFlags) registerFiles(flags *pflag.FlagSet) {
	flags.StringVar(&f.matrix, "matrix", "", "read this `FILE` in place of the built-in matrix")
	flags.StringArrayVar(&f.overlays, "overlay", nil, "put this `FILE` ahead of the matrix; may be repeated")
	flags.BoolVar(&f.noOverlay, "no-overlay", false, "skip every overlay")
}

func (f *planFlags) options(env environ.Snapshot) ([]jacquard.Option, error) {
	options := []jacquard.Option{
		jacquard.WithMatrix(f.matrix),
		jacquard.WithEnable(f.enable...),
		jacquard.WithDisable(f.disable...),
	}
	for _, setting := range f.set {
		target, value, assigns := strings.Cut(setting, "=")
		feature, param, dotted := strings.Cut(target, ".")
		if !assigns || !dotted {
			return nil, usageError{fmt.Errorf("--set is %q, but must have the form FEATURE.PARAM=VALUE", setting)}
		}
		options = append(options, jacquard.WithParam(feature, param, value))
	}
	if f.noOverlay {
		return append(options, jacquard.WithoutOverlays()), nil
	}
	// Only a file that is surely absent is passed over: a broken link is an error.
	path := userOverlay(env)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		options = append(options, jacquard.WithOverlay(path))
	}
	// Naming the variable's files again puts them ahead of the user's own.
	return append(options, jacquard.WithOverlay(filepath.SplitList(env.Vars["JACQUARD_OVERLAY"])...), jacquard.WithOverlay(f.overlays...)), nil
}

// files lists the matrix and the overlays, also those that --no-overlay skips.
func (f *planFlags) files(env environ.Snapshot) []string {
	return slices.Concat([]string{f.matrix, userOverlay(env)}, filepath.SplitList(env.Vars["JACQUARD_OVERLAY"]), f.overlays)
}

var errNoConfigFolder = usageError{errors.New("there is no config folder to keep an overlay in; name a file with --to")}

// userOverlay is the overlay that the commands always read, or "" for a user with no home.
func userOverlay(env environ.Snapshot) string {
	if env.Config == "" {
		return ""
	}
	return filepath.Join(env.Config, "jacquard", "overlay.hcl")
}
