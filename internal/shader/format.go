package shader

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/shader/lowbit"
)

// formatLine stands for the decoder of the type of weights that a program's variant names.
const formatLine = "#include <format>"

// typeOf finds the type of weights that a variant names. Its name may go on after its type's, as in TQ4_1S_wide.
func typeOf(variant string) (dtype.Type, bool) {
	return lo.Find(slices.Concat(lowbit.Types(), dtype.All()), func(t dtype.Type) bool { return strings.HasPrefix(variant+"_", t.String()+"_") })
}

// traits are the macros that describe a variant's type. They come before all of a kernel's text.
func traits(variant string) (text string) {
	t, ok := typeOf(variant)
	if !ok {
		return ""
	}
	macros := map[string]int{"QUANTIZED": 1, "BLOCK_RUNS": t.BlockValues() / panel.Run, "BLOCK_WORDS": t.BlockBytes() * panel.Rows / 4}
	if own, ok := lowbit.Of(t); ok {
		_, starts := lowbit.Grids()
		macros = lo.Assign(macros, own.Macros, map[string]int{"GRID_AT": starts[t]})
	} else if !t.Quantized() {
		macros = map[string]int{"WEIGHTS_IN_WORD": 4 / t.BlockBytes()}
	} else if f := panel.Of(t); f.Levels != nil {
		if macros["HAS_LEVELS"] = 1; f.Centroids != nil {
			macros["CENTROID_BITS"] = lo.Ternary(len(f.Centroids) == 8, 3, 4)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(macros)) {
		text += fmt.Sprintf("#define %s %du\n", name, uint32(macros[name]))
	}
	return text
}

// decoders are those of the types that a variant names. One such as Q4_K_and_Q6_K gets a second, whose names start with "last".
func decoders(variant string) (text string) {
	first, last, _ := strings.Cut(variant, "_and_")
	if t, ok := typeOf(first); ok {
		text = decoder(t)
	}
	if t, ok := typeOf(last); ok {
		text += fmt.Sprintf("\n#define LAST_BLOCK_WORDS %du\n%s", t.BlockBytes()*panel.Rows/4, functions(t, "last_"))
	}
	return text
}

// decoder is written from the description that the CPU's kernels follow, out of the functions in weights.h.
// A type of package lowbit has its own in a header.
func decoder(t dtype.Type) string {
	if _, own := lowbit.Of(t); own {
		return ""
	}
	if t.Quantized() {
		return functions(t, "")
	}
	value := map[dtype.Type]string{dtype.F32: "float_of(word)", dtype.F16: "from_half(word >> 16u * i)", dtype.BF16: "float_of(word >> 16u * i << 16)"}[t]
	return fmt.Sprintf("float weight_in(uint word, uint i) { return %s; }", value)
}

// functions are a quantised type's stored_run and scaled_sum.
func functions(t dtype.Type, prefix string) string {
	f, from := panel.Of(t), &loads{Layout: LayoutOf(t)}
	codes := lo.Times(panel.Groups, func(g int) string { return from.groupCodes(f, g) })
	factors := slices.Concat(
		from.halfFactors(f, func(r panel.RunFormat) []panel.Factor { return r.Scales }),
		from.halfFactors(f, func(r panel.RunFormat) []panel.Factor { return r.Mins }))
	sum := "with_one_scale(sum, low + high, w, a)"
	if len(f.Runs[0].Scales) == 2 {
		sum = "with_two_scales(sum, low, high, w, a)"
	}
	if f.Runs[0].Mins != nil {
		sum = "with_mins(" + sum + ", w, a)"
	}

	lines := []string{"Run " + prefix + "stored_run(uint block, uint lane, uint r) {"}
	for i, offset := range from.quads {
		lines = append(lines, fmt.Sprintf("  uint4 quad%d = PANEL_QUAD(block, %s, lane);", i, offset))
	}
	return strings.Join(append(lines,
		"  Run stored;",
		"  stored.low = four_words(\n    "+strings.Join(codes[:4], ",\n    ")+");",
		"  stored.high = four_words(\n    "+strings.Join(codes[4:], ",\n    ")+");",
		"  stored.factors = four_words(\n    "+strings.Join(factors, ",\n    ")+");",
		"  return stored;",
		"}",
		"float "+prefix+"scaled_sum(float sum, int low, int high, uint4 w, uint4 a) { return "+sum+"; }"), "\n")
}

// loads lists the offsets of the quads that a run needs. Each is loaded whole, before any is taken apart.
type loads struct {
	Layout
	quads []string
}

// field reads a field of some size, which has an offset for each run. It lies in a quad in all of them, or in none.
func (l *loads) field(size int, offsets ...int) string {
	if !l.inQuad(offsets[0]) {
		name := map[int]string{1: "byte", 2: "short", 4: "word"}[size]
		return fmt.Sprintf("%s_field(block, lane, %s)", name, byRun(offsets, func(at int) int { return at }))
	}
	quad := byRun(offsets, func(at int) int { return at - l.within(at) })
	if !slices.Contains(l.quads, quad) {
		l.quads = append(l.quads, quad)
	}
	word := fmt.Sprintf("QUAD_WORD(quad%d, %s)", slices.Index(l.quads, quad), byRun(offsets, func(at int) int { return l.within(at) / 4 }))
	if size == 4 {
		return word
	}
	return fmt.Sprintf("(%s >> %s & 0xffffu)", word, byRun(offsets, func(at int) int { return l.within(at) % 4 * 8 }))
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
func (l *loads) joined(runs [][]panel.Bits, spread uint32) string {
	count := len(lo.MaxBy(runs, func(a, b []panel.Bits) bool { return len(a) > len(b) }))
	return "(" + strings.Join(lo.Times(count, func(i int) string {
		parts := lo.Map(runs, func(r []panel.Bits, _ int) panel.Bits {
			part := r[min(i, len(r)-1)]
			if i >= len(r) {
				part.Width = 0
			}
			return part
		})
		field := l.field(parts[0].Size, lo.Map(parts, func(b panel.Bits, _ int) int { return b.Field })...)
		return fmt.Sprintf("(%s >> %s & %s * %#xu) << %s", field, byRun(parts, func(b panel.Bits) int { return b.Shift }),
			byRun(parts, func(b panel.Bits) int { return 1<<b.Width - 1 }), spread, byRun(parts, func(b panel.Bits) int { return b.To }))
	}), " | ") + ")"
}

func (l *loads) groupCodes(f *panel.Format, group int) string {
	codes := l.joined(lo.Map(f.Runs, func(r panel.RunFormat, _ int) []panel.Bits { return r.Codes[group] }), 0x01010101)
	if f.Levels != nil || f.Signed || f.Zero == 0 {
		return codes
	}
	return fmt.Sprintf("less_zero(%s, %du)", codes, f.Zero)
}

// halfFactors gives the bits of the scale, or of the minimum, of each half of a run.
func (l *loads) halfFactors(f *panel.Format, of func(panel.RunFormat) []panel.Factor) []string {
	parts := len(of(f.Runs[0]))
	return lo.Times(2, func(half int) string {
		if parts == 0 {
			return "0u"
		}
		runs := lo.Map(f.Runs, func(r panel.RunFormat, _ int) panel.Factor { return of(r)[half%parts] })
		factor := runs[0]
		value := "from_half(" + l.field(2, factor.Half) + ")"
		if factor.Exponent {
			value = "from_exponent(" + l.field(1, factor.Half) + ")"
		}
		// A type with levels has its step among the kernel's parameters.
		if factor.Times != 1 && f.Levels == nil {
			value += fmt.Sprintf(" * %ff", factor.Times)
		}
		if factor.Integer != nil {
			integer := "int" + l.joined(lo.Map(runs, func(r panel.Factor, _ int) []panel.Bits { return r.Integer }), 1)
			if factor.Signed {
				integer = "(" + integer + " ^ 128) - 128"
			}
			value += fmt.Sprintf(" * float(%s - (%d))", integer, factor.Bias)
		}
		return "bits_of(" + value + ")"
	})
}
