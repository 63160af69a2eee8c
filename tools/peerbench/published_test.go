package main

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

var update = flag.Bool("update", false, "redraw the chart and rewrite the table in docs")

func TestThePublishedFiguresAreThoseMeasured(t *testing.T) {
	docs := filepath.Join(testenv.Root(t), "docs")
	render := func(flags ...string) string {
		var out, log strings.Builder
		require.Zero(t, execute(t.Context(), append([]string{"chart", filepath.Join(docs, "speed.jsonl")}, flags...), &out, &log), "%s", &log)
		return out.String()
	}
	for name, generated := range map[string][2]string{
		"speed.svg":      {`(?s)<svg.*`, render("--only", "qwen3")},
		"performance.md": {`(?m)^\| Model \| Test \| Jacquard \|.*\n(\|.*\n)*`, render("--markdown")},
	} {
		path, part := filepath.Join(docs, name), regexp.MustCompile(generated[0])
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		text := strings.ReplaceAll(string(data), "\r\n", "\n")
		if *update {
			text = part.ReplaceAllLiteralString(text, generated[1])
			require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
		}
		assert.Equal(t, generated[1], part.FindString(text), "docs/%s is stale; run: go test ./tools/peerbench -update", name)
	}
}
