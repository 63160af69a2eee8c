package testmodel

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant"
)

// These bound what a profile can make a back end allocate for the model's vectors.
const mostHeads, mostHeadSize, mostWidth = 1 << 10, 1 << 12, 1 << 16

// Like gives a model for a profile, in which features find the patterns that they would in the real one.
// It has the few layers of the nearest tiny model, with the profile's width, heads and weight types.
func Like(profile capabilities.Model) (*plugin.File, error) {
	name, _, err := Nearest(profile, dtype.BF16)
	if err != nil {
		return nil, err
	}
	s := tiny[name]
	if max(profile.Heads, profile.KVHeads) > mostHeads || profile.HeadSize > mostHeadSize || profile.Width > mostWidth {
		return nil, fmt.Errorf("a random model has at most %d heads of %d elements, and a width of %d", mostHeads, mostHeadSize, mostWidth)
	}
	headSize := cmp.Or(profile.HeadSize, s.headSize)
	s.fullHeadSize, s.headSize = s.fullHeadSize*headSize/s.headSize, headSize
	s.width = cmp.Or(profile.Width, s.width)
	if profile.Heads > 0 {
		s.heads, s.kvHeads = profile.Heads, cmp.Or(profile.KVHeads, profile.Heads)
	}

	types := narrowestFirst(profile.WeightTypes)
	quantised := lo.Filter(types, func(t dtype.Type, _ int) bool { return t.Quantized() })
	if len(quantised) == 0 {
		return s.file(lo.FirstOr(types, dtype.F16))
	}
	file, err := s.file(dtype.Q80)
	if err != nil {
		return nil, err
	}
	for i, w := range file.Weights {
		if w.Type == dtype.Q80 {
			file.Weights[i] = retype(w, quantised)
		}
	}
	return file, nil
}

// Nearest finds the tiny model of a profile's architecture that has the most kinds of layer
// in common with it, in the first of some types that such a model has a form in.
func Nearest(profile capabilities.Model, types ...dtype.Type) (name string, best *plugin.File, err error) {
	most := -1
	for _, typ := range types {
		for _, candidate := range Names() {
			family := Architecture(tiny[candidate].modelType)
			if family.Name() != profile.Architecture {
				continue
			}
			file, err := File(candidate, typ)
			if err != nil {
				continue // its rows are not whole blocks of this type
			}
			network, err := family.Load(file)
			if err != nil {
				return "", nil, err
			}
			has := network.Facts()
			common := lo.Count([]bool{
				(has.Experts > 0) == (profile.Experts > 0),
				(has.SlidingLayers > 0) == (profile.SlidingLayers > 0),
				(has.FullLayers > 0) == (profile.FullLayers > 0),
			}, true)
			if common > most {
				name, best, most = candidate, file, common
			}
		}
	}
	if best == nil {
		return "", nil, fmt.Errorf("no random model can be made of the architecture %q; name a model's file", profile.Architecture)
	}
	return name, best, nil
}

// narrowestFirst sorts the types that a matrix can have by their bits for each value.
func narrowestFirst(names []string) []dtype.Type {
	types := lo.FilterMap(names, func(name string, _ int) (dtype.Type, bool) {
		t, err := quant.ParseType(name)
		return t, err == nil && !t.Integer()
	})
	slices.SortStableFunc(types, func(a, b dtype.Type) int {
		return cmp.Compare(a.BlockBytes()*b.BlockValues(), b.BlockBytes()*a.BlockValues())
	})
	return types
}

// retype does as converters do: the vocabulary's matrices get the widest type that fits their rows, and the rest the narrowest.
func retype(w *graph.Weight, types []dtype.Type) *graph.Weight {
	fitting := lo.Filter(types, func(t dtype.Type, _ int) bool { return w.Cols()%t.BlockValues() == 0 })
	if w.Name == "token_embd.weight" || w.Name == "output.weight" {
		return RandomBlocks(w, lo.LastOr(fitting, w.Type))
	}
	return RandomBlocks(w, lo.FirstOr(fitting, w.Type))
}
