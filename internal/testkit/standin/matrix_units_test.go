package standin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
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
  table('A', Unit::a, Unit::bytes), table('B', Unit::b, Unit::bytes), table('D', Unit::d, Unit::results);
}

int main(int, char** args) {
  std::string chip = args[1];
  chip == "cdna2" ? print<Mfma<16>>() : chip == "cdna3" ? print<Mfma<32>>() : print<Wmma>();
}`

// The digests are of what version 1.3.2 of github.com/ROCm/amd_matrix_instruction_calculator prints:
//
//	for m in A B D; do matrix_calculator.py -a CHIP -i INSTRUCTION -M -$m --csv | grep '^[0-9]'; done | sha256sum
func TestMatrixUnitsAreLaidOutAsAMDsCalculatorPrints(t *testing.T) {
	c, printer := newCompiler(t), filepath.Join(t.TempDir(), "printer")
	require.NoError(t, os.WriteFile(printer+".cc", []byte(layoutPrinter), 0o644))
	c.execute(c.path, "-std=c++20", "-I", c.unpack(ours("kernel")), printer+".cc", "-o", printer)
	for _, unit := range []struct{ chip, instruction, digest string }{
		{"cdna2", "v_mfma_i32_16x16x16i8", "937d3b278714907a048322206d863a15404120bcba88cc488ff48d5a6cda0abe"},
		{"cdna3", "v_mfma_i32_16x16x32_i8", "34f3f4e7d7f45f1c312c1127fc8df3c2692129ef6c50b87c811588741ee06816"},
		{"rdna3", "v_wmma_i32_16x16x16_iu8", "fe123bdab20deb14803d8668b8832170752ce5c5eea7bf0eb59c1ea00f6c90bb"},
	} {
		assert.Equal(t, unit.digest, fmt.Sprintf("%x", sha256.Sum256([]byte(c.execute(printer, unit.chip)))), unit.instruction)
	}
}
