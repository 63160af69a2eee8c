package kernel

import (
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// encoders stands for the file that has Encode's assembly.
const encoders Tier = "../../../../internal/quant/lanes/routines"

func arm64Source(t *testing.T, tier Tier) string {
	source, err := os.ReadFile(string(tier) + "_arm64.s")
	require.NoError(t, err)
	return string(source)
}

// LLVM is given ARMv8.0 and the extensions that a tier asks the processor for, so it refuses any other.
func TestEveryARM64WordIsTheInstructionBesideIt(t *testing.T) {
	assembler := testenv.LLVMTool(t, "llvm-mc")
	for tier, extensions := range map[Tier]string{NEON: "+dotprod", I8MM: "+dotprod,+i8mm", encoders: "+neon"} {
		source, words := arm64Source(t, tier), map[string]string{}
		matches := regexp.MustCompile(`WORD \$0x(\w{8}) // ([^\r\n]+)`).FindAllStringSubmatch(source, -1)
		require.NotEmpty(t, matches)
		require.Len(t, matches, strings.Count(source, "WORD"))
		for _, match := range matches {
			words[match[0]] = match[2]
		}
		lines := slices.Sorted(maps.Keys(words))
		var program, log strings.Builder
		for _, line := range lines {
			program.WriteString(words[line] + "\n")
		}
		cmd := exec.CommandContext(t.Context(), assembler, "-triple=aarch64", "-mattr="+extensions, "-show-encoding")
		cmd.Stdin, cmd.Stderr = strings.NewReader(program.String()), &log
		listing, err := cmd.Output()
		require.NoError(t, err, "%s", &log)
		encodings := regexp.MustCompile(`encoding: \[0x(..),0x(..),0x(..),0x(..)\]`).FindAllStringSubmatch(string(listing), -1)
		require.Len(t, encodings, len(lines))
		for i, b := range encodings {
			require.Equal(t, "WORD $0x"+b[4]+b[3]+b[2]+b[1]+" // "+words[lines[i]], lines[i])
		}
	}
}

// R18 is the system's on macOS and Windows, which no emulator here would show. R27 is the
// assembler's, and then come the goroutine, the frame pointer and the link register.
func TestARM64AssemblyLeavesGosRegistersAlone(t *testing.T) {
	for _, tier := range []Tier{NEON, I8MM, encoders} {
		assert.Empty(t, regexp.MustCompile(`\b[Rxw](18|2[7-9]|3[01])\b`).FindAllString(arm64Source(t, tier), 5), tier)
	}
}

func TestARM64TiersFollowTheExtensions(t *testing.T) {
	with := func(features ...cpuid.FeatureID) []Tier {
		return tiersOf("arm64", func(wanted ...cpuid.FeatureID) bool {
			return !slices.ContainsFunc(wanted, func(f cpuid.FeatureID) bool { return !slices.Contains(features, f) })
		})
	}
	assert.Equal(t, []Tier{Generic}, with())
	assert.Equal(t, []Tier{Generic}, with(cpuid.I8MM))
	assert.Equal(t, []Tier{NEON, Generic}, with(cpuid.ASIMDDP))
	assert.Equal(t, []Tier{I8MM, NEON, Generic}, with(cpuid.ASIMDDP, cpuid.I8MM))
}
