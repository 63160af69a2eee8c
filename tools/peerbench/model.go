package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/quant"
)

func modelCommand() *cobra.Command {
	var pure bool
	var experts []string
	cmd := &cobra.Command{
		Use:   "model SHAPE TYPE OUT",
		Short: "Write a model with random weights to benchmark on",
		Long: fmt.Sprintf(`Write a GGUF with the shape of a published model and random weights, which runs
as fast as the real one. The shapes are %s. The types are
those that "jacquard quantize" takes, and %s.`, strings.Join(testmodel.Shapes(), ", "), quant.TypeNames(dtype.All())),
		Example: `  peerbench model qwen3-0.6b q8_0 dense.gguf
  peerbench model qwen3-30b-a3b-cut q8_0 experts.gguf --experts iq2_xxs,q2_k`,
		Args: cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := randomModel(strings.ToLower(args[0]), args[1], pure)
			if err == nil && len(experts) > 0 {
				err = drawExperts(file, experts)
			}
			if err != nil {
				return err
			}
			return failed(testmodel.Write(cmd.Context(), args[2], file))
		},
	}
	cmd.Flags().BoolVar(&pure, "pure", false, "give the output matrix that type too")
	cmd.Flags().StringSliceVar(&experts, "experts", nil, "any quantised type for the experts, and perhaps a second for their down matrices")
	return cmd
}

// randomModel gives a quantised model the mixture that "jacquard quantize" would. A type that it
// cannot write takes the place of Q4_0 in that one's mixture.
func randomModel(shape, typeName string, pure bool) (*plugin.File, error) {
	if target, err := modelfile.ParseTarget(typeName); err == nil {
		file, err := mixture(shape, target, pure)
		if err != nil || !strings.Contains(string(target), "_K_") {
			return file, err
		}
		return file, drawBlocks(file, func(t dtype.Type) dtype.Type { return t }) // which is quicker than their encoders
	}
	typ, err := quant.ParseType(typeName)
	if err != nil {
		return nil, err
	}
	if !typ.Quantized() {
		return testmodel.File(shape, typ)
	}
	file, err := mixture(shape, "Q4_0", pure)
	if err != nil {
		return nil, err
	}
	delete(file.Metadata, "general.file_type") // readers then go by the tensors
	return file, drawBlocks(file, func(t dtype.Type) dtype.Type { return lo.Ternary(t == dtype.Q40, typ, t) })
}

func mixture(shape string, target modelfile.Target, pure bool) (*plugin.File, error) {
	file, err := testmodel.File(shape, dtype.F32)
	if err != nil {
		return nil, err
	}
	return modelfile.Requantize(file, target, pure)
}

// drawBlocks replaces each quantised matrix by random blocks, of the type that its own maps to.
func drawBlocks(file *plugin.File, retype func(dtype.Type) dtype.Type) error {
	for i, w := range file.Weights {
		switch typ := retype(w.Type); {
		case !typ.Quantized():
		case w.Cols()%typ.BlockValues() != 0:
			return fmt.Errorf("%s needs rows in multiples of %d, and %s has %d; choose another type", typ, typ.BlockValues(), w.Name, w.Cols())
		default:
			file.Weights[i] = testmodel.RandomBlocks(w, typ)
		}
	}
	return nil
}

// drawExperts replaces the stacks of experts by random blocks of the named types.
func drawExperts(file *plugin.File, types []string) error {
	if len(types) > 2 {
		return errors.New("--experts takes one type, or one for gate and up and one for down")
	}
	found := false
	for i, w := range file.Weights {
		if !strings.HasSuffix(w.Name, "_exps.weight") {
			continue
		}
		typ, err := quant.ParseType(lo.Ternary(strings.Contains(w.Name, "down"), types[len(types)-1], types[0]))
		if err != nil {
			return err
		}
		if !typ.Quantized() || w.Cols()%typ.BlockValues() != 0 {
			return fmt.Errorf("--experts needs a quantised type whose blocks fit rows of %d, which %s is not", w.Cols(), typ)
		}
		file.Weights[i], found = testmodel.RandomBlocks(w, typ), true
	}
	if !found {
		return errors.New("that shape has no experts; leave out --experts")
	}
	return nil
}
