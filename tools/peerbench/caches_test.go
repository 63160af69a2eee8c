package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestCachesTable(t *testing.T) {
	var out, log bytes.Buffer
	args := []string{"caches", "-m", testmodel.GGUF(t, "qwen3", dtype.Q80), "-d", "0,300", "--turns", "2", "f16,f16", "q8_0,turbo3,sparse_v_tau"}
	require.Zero(t, execute(t.Context(), args, &out, &log), log.String())
	lines := strings.Split(out.String(), "\n")
	base, other := strings.Split(lines[2], " | "), strings.Split(lines[3], " | ")
	// Two layers of two heads of 64.
	assert.Equal(t, []string{"1024", "0"}, base[1:3])
	assert.Contains(t, base[4], "(1.00×)")
	assert.Equal(t, "472", other[1], "68 bytes of keys and 50 of values")
	assert.NotEqual(t, "0", other[2])
	assert.Regexp(t, `^0\.0%, \d\d?\.\d%`, other[5], "the recent positions are never skipped")
}
