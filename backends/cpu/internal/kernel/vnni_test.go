package kernel

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

const vnniFile = "avxvnni_amd64.s"

var vexDot = regexp.MustCompile(`LONG \$0x\w{8}; BYTE \$0x\w\w // (\{vex\} vpdpbusd %ymm(\d+), %ymm(\d+), %ymm(\d+))`)

func vnniSource(t *testing.T) string {
	source, err := os.ReadFile(vnniFile)
	require.NoError(t, err)
	return string(source)
}

// LLVM is given no AVX-512, so it can choose only the VEX form.
func TestEveryVEXEncodingIsTheInstructionBesideIt(t *testing.T) {
	assembler, source, syntax := testenv.LLVMTool(t, "llvm-mc"), vnniSource(t), map[string]string{}
	matches := vexDot.FindAllStringSubmatch(source, -1)
	require.NotEmpty(t, matches)
	require.Len(t, matches, strings.Count(source, "BYTE"))
	for _, match := range matches {
		syntax[match[0]] = match[1]
	}
	lines := slices.Sorted(maps.Keys(syntax))
	var program, log strings.Builder
	for _, line := range lines {
		program.WriteString(syntax[line] + "\n")
	}
	cmd := exec.CommandContext(t.Context(), assembler, "-triple=x86_64", "-mattr=+avxvnni", "-show-encoding")
	cmd.Stdin, cmd.Stderr = strings.NewReader(program.String()), &log
	listing, err := cmd.Output()
	require.NoError(t, err, "%s", &log)
	encodings := regexp.MustCompile(`encoding: \[0x(..),0x(..),0x(..),0x(..),0x(..)\]`).FindAllStringSubmatch(string(listing), -1)
	require.Len(t, encodings, len(lines))
	for i, b := range encodings {
		require.Equal(t, "LONG $0x"+b[4]+b[3]+b[2]+b[1]+"; BYTE $0x"+b[5]+" // "+syntax[lines[i]], lines[i])
	}
}

// spelledDot is VPDPBUSD in AVX2: it widens the even bytes and then the odd ones, so nothing saturates.
// It borrows two registers, whose values wait in memory.
const spelledDot = `VMOVUPS Y%[4]d, borrowed<>+0(SB); VMOVUPS Y%[5]d, borrowed<>+32(SB)
	VPSLLW $8, Y%[1]s, Y%[4]d; VPSRAW $8, Y%[4]d, Y%[4]d; VPSLLW $8, Y%[2]s, Y%[5]d; VPSRLW $8, Y%[5]d, Y%[5]d
	VPMADDWD Y%[4]d, Y%[5]d, Y%[4]d; VPADDD Y%[4]d, Y%[3]s, Y%[3]s
	VPSRAW $8, Y%[1]s, Y%[4]d; VPSRLW $8, Y%[2]s, Y%[5]d
	VPMADDWD Y%[4]d, Y%[5]d, Y%[4]d; VPADDD Y%[4]d, Y%[3]s, Y%[3]s
	VMOVUPS borrowed<>+0(SB), Y%[4]d; VMOVUPS borrowed<>+32(SB), Y%[5]d`

// No emulator here has AVX-VNNI. So this builds the package again with that one instruction spelled out, and runs the tier's test there.
func TestAVXVNNIGivesThePortableBitsWithItsInstructionSpelledOut(t *testing.T) {
	if !slices.Contains(Tiers(), AVX2) {
		t.Skip("this processor lacks avx2")
	}
	spelled := vexDot.ReplaceAllStringFunc(vnniSource(t), func(line string) string {
		operands := vexDot.FindStringSubmatch(line)[2:]
		require.NotContains(t, operands[:2], operands[2])
		free := slices.DeleteFunc([]int{0, 1, 2, 3, 4}, func(r int) bool { return slices.Contains(operands, fmt.Sprint(r)) })
		return fmt.Sprintf(spelledDot, operands[0], operands[1], operands[2], free[0], free[1])
	})
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	replace[vnniFile] = write(vnniFile, spelled+"\nGLOBL borrowed<>(SB), NOPTR, $64\n")
	replace["claim_test.go"] = write("claim_test.go",
		"package kernel\nimport \"github.com/klauspost/cpuid/v2\"\nfunc init() { cpuid.CPU.Enable(cpuid.AVXVNNI) }\n")
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)

	const test = "TestAssemblyGivesThePortableBits/" + string(AVXVNNI)
	output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", write("overlay.json", string(overlay)), "-v", "-run", test).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "--- PASS: "+test)
}

func TestEitherVNNIGivesItsOwnTier(t *testing.T) {
	without := func(missing ...cpuid.FeatureID) []Tier {
		return tiersOf("amd64", func(ids ...cpuid.FeatureID) bool {
			return !slices.ContainsFunc(ids, func(id cpuid.FeatureID) bool { return slices.Contains(missing, id) })
		})
	}
	assert.Equal(t, []Tier{AVX512, AVXVNNI, AVX2, Generic}, without())
	assert.Equal(t, []Tier{AVX512, AVX2, Generic}, without(cpuid.AVXVNNI))
	assert.Equal(t, []Tier{AVXVNNI, AVX2, Generic}, without(cpuid.AVX512F))
	assert.Equal(t, []Tier{AVX2, Generic}, without(cpuid.AVX512F, cpuid.AVXVNNI))
}
