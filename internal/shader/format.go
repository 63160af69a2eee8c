package shader

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// formatLine stands for the decoder of the type of weights that a program's variant names.
const formatLine = "#include <format>"

// decoder is written from the description that the CPU's kernels follow, out of the functions in weights.h.
func decoder(t dtype.Type) string {
	if !t.Quantized() {
		value := map[dtype.Type]string{dtype.F32: "float_of(word)", dtype.F16: "from_half(word >> 16u * i)", dtype.BF16: "float_of(word >> 16u * i << 16)"}[t]
		return fmt.Sprintf("#define WEIGHTS_IN_WORD %du\nfloat weight_in(uint word, uint i) { return %s; }", 4/t.BlockBytes(), value)
	}
	f := panel.Of(t)
	first := f.Runs[0]
	lines := []string{"#define QUANTIZED 1", fmt.Sprintf("#define BLOCK_RUNS %du", len(f.Runs)), fmt.Sprintf("#define BLOCK_WORDS %du", f.BlockBytes*panel.Rows/4)}
	define := func(name string, value int, wanted bool) {
		if wanted {
			lines = append(lines, fmt.Sprintf("#define %s %du", name, value))
		}
	}
	define("TWO_SCALES", 1, len(first.Scales) == 2)
	define("HAS_MINS", 1, first.Mins != nil)
	define("HAS_LEVELS", 1, f.Levels != nil)
	define("CENTROID_BITS", lo.Ternary(len(f.Centroids) == 8, 3, 4), f.Centroids != nil)

	codes := lo.Times(panel.Groups, func(g int) string { return groupCodes(f, g) })
	factors := slices.Concat(
		halfFactors(f, func(r panel.RunFormat) []panel.Factor { return r.Scales }),
		halfFactors(f, func(r panel.RunFormat) []panel.Factor { return r.Mins }))
	return strings.Join(append(lines,
		"Run stored_run(uint block, uint lane, uint r) {",
		"  Run stored;",
		"  stored.low = four_words(\n    "+strings.Join(codes[:4], ",\n    ")+");",
		"  stored.high = four_words(\n    "+strings.Join(codes[4:], ",\n    ")+");",
		"  stored.factors = four_words(\n    "+strings.Join(factors, ",\n    ")+");",
		"  return stored;",
		"}"), "\n")
}

// byRun is a number for each run of a block. Threads have different runs, so it is looked up, and not branched on.
func byRun[T any](runs []T, number func(T) int) string {
	numbers := lo.Map(runs, func(r T, _ int) int { return number(r) })
	least := slices.Min(numbers)
	if slices.Max(numbers) == least {
		return fmt.Sprintf("%du", least)
	}
	var table uint64
	for r, n := range numbers {
		table |= uint64(n-least) << (8 * r)
	}
	return fmt.Sprintf("(%du + by_run(r, %#xu, %#xu))", least, uint32(table), table>>32)
}

// joined gathers an integer from its parts in each run, or with a spread of 0x01010101, four.
func joined(runs [][]panel.Bits, spread uint32) string {
	count := len(lo.MaxBy(runs, func(a, b []panel.Bits) bool { return len(a) > len(b) }))
	return "(" + strings.Join(lo.Times(count, func(i int) string {
		parts := lo.Map(runs, func(r []panel.Bits, _ int) panel.Bits {
			part := r[min(i, len(r)-1)]
			if i >= len(r) {
				part.Width = 0
			}
			return part
		})
		return fmt.Sprintf("(%s_field(block, lane, %s) >> %s & %s * %#xu) << %s", map[int]string{2: "short", 4: "word"}[parts[0].Size],
			byRun(parts, func(b panel.Bits) int { return b.Field }), byRun(parts, func(b panel.Bits) int { return b.Shift }),
			byRun(parts, func(b panel.Bits) int { return 1<<b.Width - 1 }), spread, byRun(parts, func(b panel.Bits) int { return b.To }))
	}), " | ") + ")"
}

func groupCodes(f *panel.Format, group int) string {
	if f.Runs[0].Points != 0 {
		at := byRun(f.Runs, func(r panel.RunFormat) int { return r.Points })
		return fmt.Sprintf("half_point(word_field(block, lane, %s), word_field(block, lane, %[1]s + 4u), %du)", at, group)
	}
	codes := joined(lo.Map(f.Runs, func(r panel.RunFormat, _ int) []panel.Bits { return r.Codes[group] }), 0x01010101)
	if f.Levels != nil || f.Signed || f.Zero == 0 {
		return codes
	}
	return fmt.Sprintf("less_zero(%s, %du)", codes, f.Zero)
}

// halfFactors gives the bits of the scale, or of the minimum, of each half of a run.
func halfFactors(f *panel.Format, of func(panel.RunFormat) []panel.Factor) []string {
	parts := len(of(f.Runs[0]))
	return lo.Times(2, func(half int) string {
		if parts == 0 {
			return "0u"
		}
		runs := lo.Map(f.Runs, func(r panel.RunFormat, _ int) panel.Factor { return of(r)[half%parts] })
		factor := runs[0]
		value := fmt.Sprintf("from_half(short_field(block, lane, %du))", factor.Half)
		if factor.Exponent {
			value = fmt.Sprintf("from_exponent(byte_field(block, lane, %du))", factor.Half)
		}
		// A type with levels has its step among the kernel's parameters.
		if factor.Times != 1 && f.Levels == nil {
			value += fmt.Sprintf(" * %ff", factor.Times)
		}
		if factor.Integer != nil {
			integer := "int" + joined(lo.Map(runs, func(r panel.Factor, _ int) []panel.Bits { return r.Integer }), 1)
			if factor.Signed {
				integer = "(" + integer + " ^ 128) - 128"
			}
			value += fmt.Sprintf(" * float(%s - (%d))", integer, factor.Bias)
		}
		return "bits_of(" + value + ")"
	})
}
