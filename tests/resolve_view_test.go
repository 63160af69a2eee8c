package tests

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func TestResolveAnswersForALlamaInFortyLines(t *testing.T) {
	for name, find := range map[string]func(*testing.T) string{
		"tiny":    func(t *testing.T) string { return testmodel.GGUF(t, "llama", dtype.Q80) },
		"SmolLM2": func(t *testing.T) string { return testenv.RealGGUF(t) },
	} {
		t.Run(name, func(t *testing.T) {
			model := find(t)
			newUser(t)
			for _, device := range []string{"cpu", "avx2", "avx512", "neon", "m4", "hopper"} {
				answer := func(flags ...string) string {
					return resolveOutput(t, append(flags, "-m", model, "--device", device)...)
				}
				short, whole := answer(), answer("--all")
				assert.LessOrEqual(t, strings.Count(short, "\n"), 40, short)
				for _, d := range decode[resolve.Plan](t, []byte(answer("--json"))).Decisions {
					row := regexp.MustCompile(`(?m)^` + d.Feature + ` `)
					assert.Regexp(t, row, whole)
					assert.Equal(t, *d.Enabled && !d.Idle, row.MatchString(short), "%s on %s", d.Feature, device)
				}
			}
		})
	}
}

func TestEnablingAllOnACPUWarnsOfNothing(t *testing.T) {
	newUser(t)
	status, _, stderr := runResolve(t, []string{"--device", "cpu", "--enable", "all", "-m", "llama"})
	require.Zero(t, status)
	assert.Empty(t, stderr)
}
