package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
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
as fast as the real one. The shapes are %s. The types are F32,
F16, BF16, Q4_K_M, %s; llama-quantize makes the others from BF16.`,
			strings.Join(testmodel.Shapes(), ", "), quant.TypeNames([]dtype.Type{dtype.Q80, dtype.Q6K, dtype.Q40, dtype.TQ41S, dtype.TQ31S})),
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

// randomModel gives a quantised model the mixture that "jacquard quantize" would, or for Q4_K_M that of llama-quantize.
func randomModel(shape, typeName string, pure bool) (*plugin.File, error) {
	if strings.EqualFold(typeName, "q4_k_m") {
		return drawQ4KM(shape, pure)
	}
	typ, err := quant.ParseType(typeName)
	if err != nil {
		return nil, err
	}
	if !typ.Quantized() {
		return testmodel.File(shape, typ)
	}
	file, err := testmodel.File(shape, dtype.F32)
	if err != nil {
		return nil, err
	}
	return modelfile.Requantize(file, modelfile.Target(typ.String()), pure)
}

// drawQ4KM has random blocks of Q4_K. The output matrix has Q6_K, and so have the value
// and down matrices of the first and last eighth of the layers, and of every third between.
// Rows that those blocks do not fit have Q5_0 and Q8_0.
func drawQ4KM(shape string, pure bool) (*plugin.File, error) {
	file, err := testmodel.File(shape, dtype.F32)
	if err == nil {
		file, err = modelfile.Requantize(file, "Q4_0", false) // which picks out the matrices, and the output among them
	}
	if err != nil {
		return nil, err
	}
	architecture, _ := file.Metadata.String("general.architecture")
	layers, _ := file.Metadata.Int(architecture + ".block_count")
	precise := func(w *graph.Weight) bool {
		var layer int
		var role string
		if _, err := fmt.Sscanf(w.Name, "blk.%d.%s", &layer, &role); err != nil {
			return w.Type == dtype.Q6K
		}
		favoured := layer < layers/8 || layer >= 7*layers/8 || (layer-layers/8)%3 == 2
		return favoured && (role == "attn_v.weight" || strings.HasPrefix(role, "ffn_down"))
	}
	for i, w := range file.Weights {
		coarse, fine := dtype.Q4K, dtype.Q6K
		if w.Cols()%coarse.BlockValues() != 0 {
			coarse, fine = dtype.Q50, dtype.Q80
		}
		if w.Type.Quantized() {
			file.Weights[i] = testmodel.RandomBlocks(w, lo.Ternary(precise(w) && !pure, fine, coarse))
		}
	}
	const mostlyQ4KM = 15
	file.Metadata["general.file_type"] = uint32(mostlyQ4KM)
	return file, nil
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
