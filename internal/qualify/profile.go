package qualify

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/testkit/testmodel"
)

// Profile returns the profile that a model's name stands for, if it does. As for
// resolve, a file of that name goes first, and a folder does not.
func Profile(m *matrix.Matrix, name string) (capabilities.Model, bool) {
	profile, ok := m.Profiles()[strings.ToLower(name)]
	info, missing := os.Stat(name)
	return profile, ok && (missing != nil || info.IsDir())
}

// writeRandom writes the tiny model of a profile's architecture that is most like it.
// Its weights are floats if they are to be quantised on load.
func writeRandom(ctx context.Context, path string, profile capabilities.Model, floats bool) error {
	types := []dtype.Type{dtype.Q80, dtype.BF16}
	if floats {
		types = []dtype.Type{dtype.BF16}
	} else if slices.Contains(profile.WeightTypes, "tq4_1s") {
		types = []dtype.Type{dtype.TQ41S, dtype.Q80}
	}
	var best *plugin.File
	most := -1
	for _, typ := range types {
		for _, name := range testmodel.Names() {
			// Not every tiny model has a form in every type.
			file, err := testmodel.File(name, typ)
			if err != nil || file.Metadata["general.architecture"] != profile.Architecture {
				continue
			}
			network, err := testmodel.Architecture(profile.Architecture).Load(file)
			if err != nil {
				return err
			}
			if n := likeness(network.Facts(), profile); n > most {
				best, most = file, n
			}
		}
	}
	if best == nil {
		return fmt.Errorf("no random model can be made of the architecture %q; name a model's file", profile.Architecture)
	}
	return testmodel.Write(ctx, path, best)
}

// likeness counts the kinds of layer that two models both have or both lack.
func likeness(a, b capabilities.Model) int {
	return lo.Count([]bool{
		(a.Experts > 0) == (b.Experts > 0), (a.SlidingLayers > 0) == (b.SlidingLayers > 0), (a.FullLayers > 0) == (b.FullLayers > 0),
	}, true)
}
