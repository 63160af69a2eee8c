package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestRunTakesLlamaCppsFlagsForSpeculation(t *testing.T) {
	type reply struct {
		Text    string
		Guesses *int
	}
	model := testmodel.GGUF(t, "llama", dtype.Q80)
	args := func(flags string) []string {
		return append([]string{"run", "-m", model, "-n", "30", "--seed", "3", "--no-overlay", "hi"}, strings.Fields(strings.ReplaceAll(flags, "DRAFT", model))...)
	}
	plain := linesOf[reply](t, "", args("--spec-type none")...)[0]
	assert.Equal(t, new(0), plain.Guesses)
	for _, flags := range []string{
		"", "-md DRAFT", "--spec-draft-model DRAFT -ngld 99 --draft-max 3", "--model-draft=DRAFT --spec-type draft-simple,ngram-mod --spec-draft-n-max 2",
	} {
		assert.Equal(t, plain.Text, linesOf[reply](t, "", args(flags)...)[0].Text, flags)
	}
	for flags, want := range map[string]struct {
		status int
		says   string
	}{
		"--draft-min 2 --spec-draft-p-min 0.7": {0, "--draft-min has no effect"},
		"-md DRAFT --spec-type ngram-simple":   {0, "the draft model (-md) is not loaded"},
		"-md DRAFT --draft-max 0":              {0, "the draft model (-md) is not loaded"},
		"--spec-type draft-simple":             {0, "no draft model is named (-md)"},
		"--spec-type draft-eagle3":             {2, "draft-simple, ngram, or none"},
		"--draft-max -1":                       {2, "--spec-type none"},
		"-md absent.gguf":                      {1, "the draft model (-md): "},
	} {
		got := jacquardWith(t, "", args(flags)...)
		assert.Equal(t, want.status, got.status, flags)
		assert.Contains(t, got.err, want.says, flags)
	}
}
