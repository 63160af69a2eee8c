package standin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const layoutPrinter = `#include <cstdio>
#include <string>
#include "matrix_units.h"
using namespace standin;

template <class Unit> void print() {
  auto table = [](char name, auto element, unsigned slots) {
    for (unsigned lane = 0; lane < Unit::lanes; lane++) {
      printf("%u", lane);
      for (unsigned i = 0; i < slots; i++) printf(",%c[%u][%u]", name, element(lane, i).row, element(lane, i).column);
      puts("");
    }
  };
  table('A', Unit::a, Unit::a_slots), table('B', Unit::b, Unit::b_slots), table('D', Unit::d, Unit::results);
}

int main(int, char** args) {
  std::string unit = args[1];
  unit == "Mfma16" ? print<Mfma<16>>() : unit == "Mfma32" ? print<Mfma<32>>() : unit == "Wmma" ? print<Wmma>() : unit == "Wmma4" ? print<Wmma4>() : print<Mma>();
}`

// printerOfLayouts returns a function that gives a unit's layout, a line for each lane of A, B and D.
func printerOfLayouts(t *testing.T) func(unit string) string {
	c, printer := newCompiler(t), filepath.Join(t.TempDir(), "printer")
	require.NoError(t, os.WriteFile(printer+".cc", []byte(layoutPrinter), 0o644))
	c.execute(c.path, "-std=c++20", "-I", c.unpack(ours("kernel")), printer+".cc", "-o", printer)
	return func(unit string) string { return c.execute(printer, unit) }
}

// The digests are of what version 1.3.2 of github.com/ROCm/amd_matrix_instruction_calculator prints:
//
//	for m in A B D; do matrix_calculator.py -a CHIP -i INSTRUCTION -M -$m --csv | grep '^[0-9]'; done | sha256sum
func TestMatrixUnitsAreLaidOutAsAMDsCalculatorPrints(t *testing.T) {
	layoutOf := printerOfLayouts(t)
	for _, c := range []struct{ unit, chip, instruction, digest string }{
		{"Mfma16", "cdna2", "v_mfma_i32_16x16x16i8", "937d3b278714907a048322206d863a15404120bcba88cc488ff48d5a6cda0abe"},
		{"Mfma16", "cdna2", "v_mfma_f32_16x16x16f16", "937d3b278714907a048322206d863a15404120bcba88cc488ff48d5a6cda0abe"},
		{"Mfma32", "cdna3", "v_mfma_i32_16x16x32_i8", "34f3f4e7d7f45f1c312c1127fc8df3c2692129ef6c50b87c811588741ee06816"},
		{"Mfma16", "cdna3", "v_mfma_f32_16x16x16_f16", "937d3b278714907a048322206d863a15404120bcba88cc488ff48d5a6cda0abe"},
		{"Wmma", "rdna3", "v_wmma_i32_16x16x16_iu8", "fe123bdab20deb14803d8668b8832170752ce5c5eea7bf0eb59c1ea00f6c90bb"},
		{"Wmma", "rdna3", "v_wmma_f32_16x16x16_f16", "fe123bdab20deb14803d8668b8832170752ce5c5eea7bf0eb59c1ea00f6c90bb"},
		{"Wmma4", "rdna4", "v_wmma_f32_16x16x16_f16", "08a8e12f47ad056524c38d561c34f5ff49f3e08be60717acfbd012278baf7901"},
	} {
		assert.Equal(t, c.digest, fmt.Sprintf("%x", sha256.Sum256([]byte(layoutOf(c.unit)))), "%s on %s", c.instruction, c.chip)
	}
}

// NVIDIA's CUTLASS describes the instruction by strides, in MMA_Traits<SM80_16x8x16_F16F16F16F16_TN>. They
// take a lane's two digits in base 4 and 8, and a slot's bits, to a place that counts down the columns. B lies transposed.
func TestNVIDIAsUnitIsLaidOutAsCUTLASSHasIt(t *testing.T) {
	var want strings.Builder
	for _, m := range []struct {
		name       string
		rows       int
		lane, slot []int
	}{{"A", 16, []int{32, 1}, []int{16, 8, 128}}, {"B", 8, []int{16, 1}, []int{8, 64}}, {"D", 16, []int{32, 1}, []int{16, 8}}} {
		for lane := range 32 {
			fmt.Fprint(&want, lane)
			for slot := range 1 << len(m.slot) {
				place := lane%4*m.lane[0] + lane/4*m.lane[1]
				for bit, stride := range m.slot {
					place += slot >> bit & 1 * stride
				}
				row, column := place%m.rows, place/m.rows
				if m.name == "B" {
					row, column = column, row
				}
				fmt.Fprintf(&want, ",%s[%d][%d]", m.name, row, column)
			}
			want.WriteString("\n")
		}
	}
	assert.Equal(t, want.String(), printerOfLayouts(t)("Mma"))
}
