package cli_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestPipedTextComesBeforeThePrompt(t *testing.T) {
	model, file := testmodel.GGUF(t, "llama", dtype.Q80), filepath.Join(t.TempDir(), "prompt.txt")
	require.NoError(t, os.WriteFile(file, []byte("Sum it up.\n"), 0o600))
	run := func(input string, args ...string) answer {
		return linesOf[answer](t, input, append([]string{"run", "-m", model, "-n", "12", "--temp", "0"}, args...)...)[0]
	}
	const notes, whole = "\uFEFFMilk.\r\nBread.\r\n", "Milk.\nBread.\n\nSum it up."
	want := run("", whole)
	assert.Greater(t, want.Prompt, run("", "Sum it up.").Prompt)
	assert.Equal(t, want, run(notes, "Sum it up."))
	assert.Equal(t, want, run(notes, "-f", file))
	assert.Equal(t, want, run(whole, "-f", "-"))
	assert.Equal(t, run("", "--raw", whole), run(notes, "--raw", "Sum it up."))
	assert.Equal(t, run("", "-j", `{"const": 7}`, "hi"), run(`{"const": 7}`, "--json-schema-file", "-", "hi"))
}

func TestAFileThatIsAlsoStandardInputIsReadOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "prompt.txt")
	require.NoError(t, os.WriteFile(path, []byte("123"), 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	var out strings.Builder
	args := []string{"run", "-m", testmodel.GGUF(t, "llama", dtype.Q80), "--no-overlay", "--raw", "--json", "-n", "1", "-f", path}
	require.Zero(t, cli.Jacquard(t.Context(), args, cli.IO{In: file, Out: &out, Err: io.Discard}))
	assert.Regexp(t, `"prompt_tokens": ?3\b`, out.String())
}

func TestRunAnswersUnderNohup(t *testing.T) {
	unreadable, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, unreadable.Close()) }()
	var complaint strings.Builder
	args := []string{"run", "-m", testmodel.GGUF(t, "llama", dtype.Q80), "--no-overlay", "-n", "1", "hi"}
	assert.Zero(t, cli.Jacquard(t.Context(), args, cli.IO{In: unreadable, Out: io.Discard, Err: &complaint}), &complaint)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAPipeThatNeverEnds(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	run := func(read readerFunc) (int, string) {
		var complaint strings.Builder
		status := cli.Jacquard(ctx, []string{"run", "-m", "absent.gguf", "hi"}, cli.IO{In: read, Out: io.Discard, Err: &complaint})
		return status, complaint.String()
	}
	status, complaint := run(func(p []byte) (int, error) { return len(p), nil })
	assert.Equal(t, 1, status)
	assert.Contains(t, complaint, "limit of 64 MiB")

	status, complaint = run(func([]byte) (int, error) {
		interrupt()
		<-t.Context().Done()
		return 0, io.EOF
	})
	assert.NotZero(t, status)
	assert.NotContains(t, complaint, "absent.gguf")
}

func TestReasoningIsAskedForOrLeftToTheTemplate(t *testing.T) {
	file, err := testmodel.File("llama", dtype.Q80)
	require.NoError(t, err)
	file.Metadata["tokenizer.chat_template"] = `{{ '1' if enable_thinking is undefined else '22' if enable_thinking else '333' }}`
	path := filepath.Join(t.TempDir(), "switch.gguf")
	require.NoError(t, testmodel.Write(t.Context(), path, file))
	for i, flag := range []string{"--json", "--reasoning", "--no-reasoning"} {
		assert.Equal(t, i+1, linesOf[answer](t, "", "run", "-m", path, "-n", "1", flag, "hi")[0].Prompt, flag)
	}
	assert.Equal(t, 2, jacquardWith(t, "", "run", "-m", path, "--reasoning", "--no-reasoning", "hi").status)
}
