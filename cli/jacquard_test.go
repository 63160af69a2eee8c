package cli_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

type outcome struct {
	status   int
	out, err string
}

func jacquardWith(t *testing.T, input string, args ...string) outcome {
	var out, err bytes.Buffer
	status := cli.Jacquard(t.Context(), args, cli.IO{In: strings.NewReader(input), Out: &out, Err: &err})
	return outcome{status, out.String(), err.String()}
}

// linesOf runs a command that prints a JSON value on each line.
func linesOf[T any](t *testing.T, input string, args ...string) (values []T) {
	o := jacquardWith(t, input, append(args, "--json", "--no-overlay")...)
	require.Zero(t, o.status, o.err)
	for line := range strings.Lines(o.out) {
		var v T
		require.NoError(t, json.Unmarshal([]byte(line), &v))
		values = append(values, v)
	}
	return values
}

type answer struct {
	Text   string
	Finish string `json:"finish_reason"`
	Prompt int    `json:"prompt_tokens"`
	Cached int    `json:"cached_tokens"`
	Reply  int    `json:"reply_tokens"`
}

func TestRunStreamsWhatItsJSONHolds(t *testing.T) {
	args := []string{"run", "-m", testmodel.GGUF(t, "llama", dtype.Q80), "-n", "20", "--seed", "3", "Why", "not?"}
	whole := linesOf[answer](t, "", args...)[0]
	assert.Equal(t, "length", whole.Finish)
	assert.Equal(t, 20, whole.Reply)
	assert.Equal(t, outcome{0, whole.Text + "\n", ""}, jacquardWith(t, "", append(args, "--no-overlay")...))
	assert.Less(t, linesOf[answer](t, "", append(args, "--raw")...)[0].Prompt, whole.Prompt)
}

func TestChatKeepsItsTurnsUntilCleared(t *testing.T) {
	input := "\uFEFFhello\r\n\nand \\\nmore\n/clear\nhello\n/exit\nnever read\n"
	turns := linesOf[answer](t, input, "run", "-m", testmodel.GGUF(t, "llama", dtype.Q80), "-n", "4", "--temp", "0")
	require.Len(t, turns, 3)
	assert.GreaterOrEqual(t, turns[1].Cached, turns[0].Prompt)
	assert.Equal(t, turns[0].Prompt, turns[2].Prompt)
	assert.Equal(t, turns[0].Text, turns[2].Text)
}

func TestExitStatuses(t *testing.T) {
	model := testmodel.GGUF(t, "llama", dtype.Q80)
	for line, want := range map[string]outcome{
		"fly":                                   {2, "", `unknown command "fly"`},
		"run hi":                                {2, "", "name a model with -m"},
		"run -m M --temp -1 hi":                 {2, "", "temperature is -1"},
		"run -m M --raw":                        {2, "", "--raw needs a prompt"},
		"run -m M --quant q3_k hi":              {2, "", "Q4_0"},
		"run -m M --enable tq4_mmx hi":          {2, "", "tq4_mmq"},
		"run -m M --cache-type-v q9 hi":         {2, "", "turbo3"},
		"bench -m M -p 0 -n 0":                  {2, "", "must be above 0"},
		"quantize M M q4_0":                     {2, "", "the same file"},
		"quantize M":                            {2, "", "3 arg"},
		"tokenize -m M":                         {2, "", "either -f FILE or a text"},
		"run -m absent.gguf hi":                 {1, "", "absent.gguf"},
		"run -m M -c 8 a-prompt-of-some-length": {1, "", "the context holds 8"},
		"perplexity -m M -f -":                  {1, "", "512 are needed"},
		"run -m M -c 40 --temp 0 --raw hi":      {0, "", "filled the context of 40"},
	} {
		args := strings.Fields(line)
		for i := range args {
			if args[i] == "M" {
				args[i] = model
			}
		}
		got := jacquardWith(t, "", args...)
		assert.Equal(t, want.status, got.status, line)
		assert.Contains(t, got.err, want.err, line)
		assert.Equal(t, want.status == 0, got.out != "", line)
	}
}

func TestPerplexitySavesWhatItHashesHoweverTheTextWasSaved(t *testing.T) {
	type scored struct {
		Tokens int
		Hash   string `json:"logits_sha256"`
	}
	saved := filepath.Join(t.TempDir(), "logits.f32")
	args := []string{"perplexity", "-m", testmodel.GGUF(t, "llama", dtype.Q80), "-f", "-", "-c", "32", "--chunks", "3"}
	text := strings.Repeat("Größe matters.\nA second line.\n", 9)
	want := linesOf[scored](t, text, append(args, "--logits", saved)...)[0]
	assert.Equal(t, 3*15, want.Tokens)
	logits, err := os.ReadFile(saved)
	require.NoError(t, err)
	assert.Len(t, logits, want.Tokens*320*4)
	sum := sha256.Sum256(logits)
	assert.Equal(t, want.Hash, hex.EncodeToString(sum[:]))

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, variant := range []string{"\uFEFF" + text, strings.ReplaceAll(text, "\n", "\r\n"), wide} {
		assert.Equal(t, want, linesOf[scored](t, variant, args...)[0])
	}
}

func TestBenchRunsWhatItsRowsSay(t *testing.T) {
	type row struct {
		Prompt  int              `json:"n_prompt"`
		Gen     int              `json:"n_gen"`
		Depth   int              `json:"n_depth"`
		Samples []float64        `json:"samples_ts"`
		Calls   map[string]int64 `json:"kernel_calls"`
	}
	// The prompt overruns the rings, so going back to the depth takes a prefill, which must not count.
	model := testmodel.GGUF(t, "qwen3-window", dtype.Q80)
	rows := linesOf[[]row](t, "", "bench", "-m", model, "-p", "300", "-n", "5", "-d", "0,30", "-r", "3", "-b", "160")[0]
	require.Len(t, rows, 4)
	const layers, repetitions = 3, 3
	for i, want := range [][4]int{{300, 0, 0, 2}, {0, 5, 0, 5}, {300, 0, 30, 2}, {0, 5, 30, 5}} {
		steps := int(rows[i].Calls["fuse_qkv"]) / layers / repetitions
		assert.Equal(t, want, [4]int{rows[i].Prompt, rows[i].Gen, rows[i].Depth, steps})
		assert.Len(t, rows[i].Samples, repetitions)
	}
}

func TestBenchCountsTheTokensOfEveryStream(t *testing.T) {
	type row struct {
		Parallel int              `json:"n_parallel"`
		Counters map[string]int64 `json:"counters"`
	}
	rows := linesOf[[]row](t, "", "bench", "-m", testmodel.GGUF(t, "qwen3", dtype.Q80), "-p", "0", "-n", "5", "-d", "9", "-r", "1",
		"--parallel", "1,3", "--cache-type-v", "q8_0", "--enable", "sparse_v")[0]
	require.Len(t, rows, 2)
	assert.Equal(t, 3, rows[1].Parallel)
	assert.Positive(t, rows[0].Counters["v_rows_seen"])
	assert.Equal(t, 3*rows[0].Counters["v_rows_seen"], rows[1].Counters["v_rows_seen"])
}

func TestQuantizeWritesWhatQuantOnLoadRuns(t *testing.T) {
	folder, file := testmodel.Folder(t, "qwen3"), filepath.Join(t.TempDir(), "out.gguf")
	text := strings.Repeat("The quick brown fox. ", 9)
	hash := func(args ...string) any {
		return linesOf[map[string]any](t, text, append([]string{"perplexity", "-f", "-", "-c", "32"}, args...)...)[0]["logits_sha256"]
	}
	seen := map[any]bool{hash("-m", folder): true}
	for _, typ := range []string{"Q8_0", "q4_0", "tq4_1s", "tq3_1s"} {
		require.Zero(t, jacquardWith(t, "", "quantize", folder, file, typ, "--pure").status)
		got := hash("-m", file)
		assert.Equal(t, hash("-m", folder, "--quant", typ, "--pure"), got, typ)
		assert.False(t, seen[got], typ)
		seen[got] = true
	}
}
