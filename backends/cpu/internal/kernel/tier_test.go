package kernel

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The generator notes above each routine which extensions it uses.
func TestATierNeedsEveryExtensionThatItsAssemblyUses(t *testing.T) {
	for _, tier := range []Tier{AVX2, AVXVNNI, AVX512} {
		source, err := os.ReadFile(string(tier) + "_amd64.s")
		require.NoError(t, err)
		used := map[string]bool{}
		for _, match := range regexp.MustCompile(`// Requires: ([^\r\n]*)`).FindAllSubmatch(source, -1) {
			for name := range strings.SplitSeq(string(match[1]), ", ") {
				used[name] = true
			}
		}
		delete(used, "MMX+") // prefetching, which every amd64 processor has
		require.True(t, used["FMA3"] || used["AVX512VNNI"])
		for name := range used {
			missing := cpuid.ParseFeature(name)
			require.NotEqual(t, cpuid.FeatureID(cpuid.UNKNOWN), missing, name)
			tiers := tiersOf("amd64", func(ids ...cpuid.FeatureID) bool { return !slices.Contains(ids, missing) })
			assert.NotContains(t, tiers, tier, "without %s", name)
			assert.Contains(t, tiers, Generic)
		}
	}
}
