package qualify

import (
	"context"
	"slices"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// writeRandom writes the tiny model of a profile's architecture that is most like it.
// Its weights are floats if they are to be quantised on load.
func writeRandom(ctx context.Context, path string, profile capabilities.Model, floats bool) error {
	types := []dtype.Type{dtype.Q80, dtype.BF16}
	if floats {
		types = []dtype.Type{dtype.BF16}
	} else if slices.Contains(profile.WeightTypes, "tq4_1s") {
		types = []dtype.Type{dtype.TQ41S, dtype.Q80}
	}
	_, file, err := testmodel.Nearest(profile, types...)
	if err != nil {
		return err
	}
	return testmodel.Write(ctx, path, file)
}
