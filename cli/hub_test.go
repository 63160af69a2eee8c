package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/load"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
)

// headerOf is what comes before a GGUF's weights, and the size of the whole.
func headerOf(t *testing.T, file *plugin.File) (header []byte, size int64) {
	t.Helper()
	w := new(firstWrite)
	require.ErrorIs(t, gguf.Write(t.Context(), w, file, func(_, total int64) { size = total }), io.ErrShortWrite)
	return w.data, size
}

type firstWrite struct{ data []byte }

func (w *firstWrite) Write(p []byte) (int, error) {
	if w.data != nil {
		return 0, io.ErrShortWrite
	}
	w.data = bytes.Clone(p)
	return len(p), nil
}

// endless is a header and then zeros. It counts what is read of it, and fails past 8 MiB.
type endless struct {
	header []byte
	read   atomic.Int64
}

func (e *endless) ReadAt(p []byte, at int64) (int, error) {
	if e.read.Add(int64(len(p))) > 8<<20 {
		return 0, errors.New("the weights are being downloaded")
	}
	clear(p)
	copy(p, e.header[min(at, int64(len(e.header))):])
	return len(p), nil
}

// headerOnHub serves a GGUF of any size as hf:o/r, and returns the cache.
func headerOnHub(t *testing.T, header []byte, size int64) (cache string, file *endless) {
	t.Helper()
	file, cache = &endless{header: header}, onHub(t, t.TempDir())
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/api/") {
			_, _ = io.WriteString(w, `{"sha": "`+strings.Repeat("a", 40)+`", "siblings": [{"rfilename": "m-Q4_K_M.gguf"}]}`)
			return
		}
		w.Header().Set("Etag", strings.Repeat("b", 64))
		http.ServeContent(w, r, "m.txt", time.Time{}, io.NewSectionReader(file, 0, size))
	}))
	t.Cleanup(hub.Close)
	t.Setenv("HF_ENDPOINT", hub.URL)
	return cache, file
}

// widened is a tiny model with wider feed-forward layers, whose weights cannot be read.
func widened(t *testing.T, name, key string, size int) *plugin.File {
	t.Helper()
	file, err := testmodel.File(name, dtype.F16)
	require.NoError(t, err)
	file.Metadata[key] = uint32(size)
	for _, w := range file.Weights {
		w.Shape, w.Source = slices.Clone(w.Shape), unread{}
		if strings.Contains(w.Name, "ffn_down") {
			w.Shape[0] = size
		} else if strings.Contains(w.Name, "ffn_up") || strings.Contains(w.Name, "ffn_gate") && !strings.Contains(w.Name, "_inp") {
			w.Shape[1] = size
		}
	}
	return file
}

type unread struct{}

func (unread) Rows(int, int, []byte) ([]byte, error) { return nil, io.ErrShortWrite }
func (unread) Release(int, int)                      {}

func assertOneLine(t *testing.T, got outcome, want string) {
	t.Helper()
	assert.Equal(t, outcome{1, "", got.err}, got)
	assert.Contains(t, got.err, want)
	assert.Equal(t, 1, strings.Count(got.err, "\n"), got.err)
	assert.NotContains(t, got.err, "jacquard-outline")
}

func TestWhatCannotRunIsRefusedInOneLineBeforeItsWeightsCome(t *testing.T) {
	large := func(change func(*plugin.File)) ([]byte, int64) {
		file := widened(t, "llama", "llama.feed_forward_length", 1<<16)
		change(file)
		return headerOf(t, file)
	}
	plain, size := large(func(*plugin.File) {})
	family, _ := large(func(f *plugin.File) { f.Metadata["general.architecture"] = "rwkv7\x1b[2J" })
	words, _ := large(func(f *plugin.File) { f.Metadata["tokenizer.ggml.model"] = "rwkv" })
	// A tensor's type follows its name, its count of dimensions and those two.
	const tensor = "blk.0.ffn_up.weight"
	typed := bytes.Clone(plain)
	typed[bytes.Index(typed, []byte(tensor))+len(tensor)+4+2*8] = 31

	for want, header := range map[string][]byte{`architecture "rwkv7\x1b[2J" is not supported`: family, "weight type Q4_0_4_4": typed, `"rwkv"`: words} {
		cache, file := headerOnHub(t, header, size)
		for _, args := range [][]string{
			{"run", "-hf", "o/r:q4_k_m", "Hi"},
			{"serve", "--port", "0", "-m", "https://huggingface.co/o/r/blob/main/m-Q4_K_M.gguf"},
			{"doctor", "-m", "hf:o/r"},
			{"run", "-m", testmodel.GGUF(t, "llama", dtype.Q80), "-hfd", "o/r", "Hi"},
		} {
			file.read.Store(0)
			assertOneLine(t, jacquardWith(t, "", append(args, "--device", "cpu", "--no-overlay")...), want)
			assert.Less(t, file.read.Load(), size/100)
		}
		shown := jacquardWith(t, "", "show", "hf:o/r", "--device", "cpu")
		assert.Equal(t, outcome{1, shown.out, ""}, shown)
		assert.Contains(t, shown.out, want)
		assert.Empty(t, contents(t, cache))
	}
}

func TestWhatDoesNotFitIsRefusedBeforeItsWeightsCome(t *testing.T) {
	header, size := headerOf(t, widened(t, "llama", "llama.feed_forward_length", 1<<20))
	cache, _ := headerOnHub(t, header, size)
	assertOneLine(t, jacquardWith(t, "", "run", "-m", "hf:o/r", "--device", "cpu", "-c", "16000000", "-b", "4000000", "Hi"), "out of memory: the model needs")
	assert.Empty(t, contents(t, cache))
}

func TestAModelThatOutgrowsTheGPUComesOnlyIfItCanBeSplit(t *testing.T) {
	model := testmodel.GGUF(t, "qwen35moe", dtype.F32)
	cache, card := onHub(t, filepath.Dir(model)), fakegpu.Hopper()
	card.Free = int64(len(contents(t, model)[model])) * 9 / 10
	// The self-check's miniature would be no smaller than this model.
	options := []jacquard.Option{
		jacquard.WithPlugins(&fakegpu.Backend{API: "fake", Cards: []fakegpu.Card{card}}), jacquard.WithDevice("fake"),
		jacquard.WithContext(64), jacquard.WithBatch(8), jacquard.WithThreads(1), func(o *load.Options) { o.NoSelfCheck, o.NoOverlays = true, true },
	}
	_, err := jacquard.Open(t.Context(), "hf:o/r", append(options, jacquard.WithGPULayers(-1))...)
	require.ErrorIs(t, err, jacquard.ErrNoMemory)
	assert.Empty(t, contents(t, cache))
	split, err := jacquard.Open(t.Context(), "hf:o/r", options...)
	require.NoError(t, err)
	assert.NoError(t, split.Close())
}

func TestAGPUThatHasYetToBeTriedMayTakeWhatTheCPUCannot(t *testing.T) {
	m := newMachine(t, "")
	onHub(t, filepath.Dir(m.model))
	m.model = "hf:o/r"
	huge := []string{"show", "-c", "16000000", "-b", "16000000"}
	header, size := headerOf(t, widened(t, "llama", "llama.feed_forward_length", 1<<20))
	m.succeed("jacquard", briefRun...)
	headerOnHub(t, header, size)
	out, _ := m.succeed("jacquard", huge...)
	assert.Contains(t, out, "if it fits on fake")
	assert.Error(t, m.command("jacquard", append(huge, "--device", "cpu")...).Run())
}

func TestExpertsThatStayInTheirFileNeedNoMemory(t *testing.T) {
	header, size := headerOf(t, widened(t, "qwen3moe", "qwen3moe.expert_feed_forward_length", 1<<16))
	headerOnHub(t, header, size)
	type description struct {
		Bytes  int64
		Memory int64 `json:"memory_bytes"`
	}
	show := []string{"show", "hf:o/r", "--device", "cpu", "-b", "1", "-c", "64", "-t", "1", "--set", "cpu.pack_percent=0"}
	mapped := linesOf[description](t, "", show...)[0]
	assert.Equal(t, size, mapped.Bytes)
	assert.Less(t, mapped.Memory, size/10)
	assert.Greater(t, linesOf[description](t, "", append(show, "--quant", "q8_0")...)[0].Memory, size/2)
}

// The outline has zeros for weights, and must come to the same as the model.
func TestEveryFamilyIsJudgedAlikeBeforeAndAfterItsDownload(t *testing.T) {
	for _, name := range testmodel.Names() {
		for _, dir := range []string{testmodel.Folder(t, name), filepath.Dir(testmodel.GGUF(t, name, dtype.F16))} {
			onHub(t, dir)
			before := linesOf[map[string]any](t, "", "show", "hf:o/r", "--device", "cpu", "-c", "64")[0]
			after := linesOf[map[string]any](t, "", "show", dir, "--device", "cpu", "-c", "64")[0]
			for _, key := range []string{"model", "parameters", "chat_template", "device", "memory_bytes"} {
				assert.Equal(t, after[key], before[key], "%s of %s", key, name)
			}
			assert.NotNil(t, before["memory_bytes"])
		}
	}
}

func TestAFolderIsRefusedByItsConfigButCanBePulled(t *testing.T) {
	for config, want := range map[string]string{
		`{"model_type": "mamba"}`: `config.json: model_type "mamba" is not supported`,
		`{"model_type": "llama", "quantization_config": {"quant_method": "awq"}}`: "quantised with AWQ",
	} {
		dir := testmodel.Folder(t, "llama")
		require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
		cache := onHub(t, dir)
		assertOneLine(t, jacquardWith(t, "", "run", "-m", "hf.co/o/r", "--device", "cpu", "Hi"), want)
		assertOneLine(t, jacquardWith(t, "", "quantize", "hf:o/r", filepath.Join(t.TempDir(), "out"), "q8_0"), want)
		assert.Empty(t, contents(t, cache))

		pulled := jacquardWith(t, "", "pull", "https://huggingface.co/o/r/tree/main")
		require.Zero(t, pulled.status, pulled.err)
		assert.Contains(t, pulled.err, want)
		assert.FileExists(t, filepath.Join(strings.TrimSpace(pulled.out), "model.safetensors"))
	}
}

func TestADraftThatWillNotDoIsRefusedBeforeEitherModelComes(t *testing.T) {
	dir := filepath.Dir(testmodel.GGUF(t, "llama", dtype.Q80))
	other, err := testmodel.File("llama", dtype.Q80)
	require.NoError(t, err)
	other.Metadata["general.architecture"] = "mamba"
	require.NoError(t, testmodel.Write(t.Context(), filepath.Join(dir, "draft.gguf"), other))
	cache := onHub(t, dir)
	assertOneLine(t, jacquardWith(t, "", "run", "-hff", "llama.gguf", "-hf", "o/r:Q8_0", "-md", "hf:o/r/draft.gguf", "--device", "cpu", "Hi"), `"mamba"`)
	assert.Empty(t, contents(t, cache))
}

func TestFromDownloadToRemoval(t *testing.T) {
	dir, local := t.TempDir(), testmodel.GGUF(t, "llama", dtype.Q80)
	require.NoError(t, os.Rename(testmodel.GGUF(t, "llama", dtype.Q80), filepath.Join(dir, "m-Q8_0.gguf")))
	require.NoError(t, os.Rename(testmodel.GGUF(t, "llama", dtype.Q40), filepath.Join(dir, "m\u202e-Q4_0.gguf")))
	cache := onHub(t, dir)
	run := func(args ...string) string {
		got := jacquardWith(t, "", append(args, "--device", "cpu", "--no-overlay", "--temp", "0", "-n", "8", "Why?")...)
		require.Zero(t, got.status, got.err)
		return got.out
	}
	assert.Regexp(t, `(?s)^Name +hf:o/r/m-Q8_0.gguf\n.*not downloaded.*Q8_0.*yes: it fits on cpu.*Also there +m\\u202e-Q4_0.gguf\n$`,
		jacquardWith(t, "", "show", "-hf", "o/r", "--device", "cpu").out)
	want := run("run", "-m", local)
	assert.Equal(t, want, run("run", "-hf", "o/r", "-md", "hf.co/o/r:q4_0"))

	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.Equal(t, want, run("run", "-m", "https://huggingface.co/o/r/resolve/main/m-Q8_0.gguf?download=true", "-hfd", "o/r:Q4_0"))
	assert.Contains(t, jacquardWith(t, "", "show", "hf:o/r:Q8_0", "--device", "cpu").out, cache)
	assert.Regexp(t, `\nhf:o/r/m-Q8_0.gguf +gguf .*\nhf:o/r/m\\u202e-Q4_0.gguf +gguf `, jacquardWith(t, "", "list").out)

	assert.Contains(t, jacquardWith(t, "", "rm", "o/r").err, "--all")
	var removal struct {
		Freed int `json:"freed_bytes"`
	}
	require.NoError(t, json.Unmarshal([]byte(jacquardWith(t, "", "rm", "o/r:Q8_0", "--json").out), &removal))
	assert.Equal(t, len(contents(t, local)[local]), removal.Freed)
	last := jacquardWith(t, "", "rm", "o/other", "o/r")
	assert.Equal(t, 1, last.status)
	assert.Contains(t, last.err, "hf:o/other: not in the cache")
	assert.Contains(t, last.out, `Removed hf:o/r/m\u202e-Q4_0.gguf`)
	assert.JSONEq(t, `{"models": [], "bytes": 0}`, jacquardWith(t, "", "list", "--json").out)
}

func TestTheHubsFlagsMustAgree(t *testing.T) {
	onHub(t, t.TempDir())
	for want, args := range map[string][]string{
		"both name the model": {"-hf", "o/r", "-m", "m.gguf"}, "give one": {"-m", "m.gguf", "-hf", "o/r"}, "-hff needs -hf": {"-hff", "m.gguf"}, "HF_TOKEN": {"-hf", "o/r", "-hft", "hf_mine"},
	} {
		for _, command := range []string{"run", "tokenize"} {
			got := jacquardWith(t, "", append([]string{command, "Hi"}, args...)...)
			assert.Equal(t, 2, got.status)
			assert.Contains(t, got.err, want)
			assert.NotContains(t, got.err, "hf_mine")
		}
	}
}
