package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func TestOnlyWhatIsStaleIsBuilt(t *testing.T) {
	t.Parallel()
	const source = "targets spirv ptx metal;\noutput float y;\nvoid run() { y[0] = 1.0f; }\n"
	folder, both := t.TempDir(), []shader.Target{shader.SPIRV, shader.PTX}
	installed := compilers{vulkan: testenv.VulkanPrefix(t), cuda: testenv.CUDA(t)}
	write := func(text string) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, "one.k"), []byte(text), 0o644))
	}
	archive := func() shader.Archive {
		a, err := shader.ReadArchive(os.DirFS(folder), "one")
		require.NoError(t, err)
		return a
	}
	stale := func(g generator) []shader.Target {
		programs, err := shader.Parse("one", os.DirFS(folder))
		require.NoError(t, err)
		_, targets := g.sift(programs, archive())
		return targets
	}
	update := func(g generator) error { return g.update(folder, "one") }

	write(source)
	require.NoError(t, update(generator{compilers: installed, only: both[1:]}))
	assert.ErrorContains(t, update(generator{check: true}), "stale for [spirv]")
	require.NoError(t, update(generator{compilers: compilers{vulkan: installed.vulkan}}), "PTX is current, and needs no compiler")
	require.NoError(t, update(generator{check: true}))

	assert.Empty(t, stale(generator{compilers: installed}))
	assert.Equal(t, both, stale(generator{compilers: installed, force: true}))
	assert.Equal(t, both[1:], stale(generator{compilers: installed, versions: map[shader.Target]string{shader.PTX: "99.0"}}))
	for _, target := range both {
		assert.Regexp(t, `^[0-9a-f]{64} \d+\.\d+`, string(archive()[stampEntry(target)]))
	}

	write(strings.Replace(source, "1.0f", "2.0f", 1))
	assert.Equal(t, both, stale(generator{}))
	require.NoError(t, update(generator{compilers: installed, only: both[:1]}))
	assert.Contains(t, archive(), "one.spirv")
	assert.NotContains(t, archive(), "one.ptx", "it would run the old code")

	require.NoError(t, update(generator{compilers: installed}))
	write(strings.NewReplacer("1.0f", "2.0f", "spirv ", "").Replace(source))
	assert.ErrorContains(t, update(generator{check: true}), "holds old images")
	require.NoError(t, update(generator{}))
	assert.NotContains(t, archive(), "one.spirv")
	assert.Contains(t, archive(), "one.ptx")
}

func TestAnUnknownTargetIsRefused(t *testing.T) {
	assert.ErrorContains(t, new(generator).setOnly("ptx,gfx9"), "the targets are [spirv ptx")
}
