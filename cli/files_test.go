package cli_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// contents reads every file under a folder, by its path.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(name)
		files[name] = string(data)
		return err
	}))
	return files
}

// splitGGUF writes a tiny model in three parts.
func splitGGUF(t *testing.T) (parts []string) {
	t.Helper()
	whole, err := testmodel.File("llama", dtype.F16)
	require.NoError(t, err)
	dir, tensors := t.TempDir(), len(whole.Weights)
	for i := range 3 {
		part := &plugin.File{Metadata: whole.Metadata, Weights: whole.Weights[i*tensors/3 : (i+1)*tensors/3]}
		part.Metadata["split.no"], part.Metadata["split.count"] = uint16(i), uint16(3)
		parts = append(parts, filepath.Join(dir, fmt.Sprintf("m-%05d-of-00003.gguf", i+1)))
		require.NoError(t, testmodel.Write(t.Context(), parts[i], part))
	}
	return parts
}

// onHub serves a folder's files as hf:o/r, and returns the empty cache that they will go to.
func onHub(t *testing.T, dir string) (cache string) {
	t.Helper()
	files, names := contents(t, dir), []map[string]string{}
	for name := range files {
		names = append(names, map[string]string{"rfilename": filepath.Base(name)})
	}
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/api/") {
			assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"sha": strings.Repeat("a", 40), "siblings": names}))
			return
		}
		content := files[filepath.Join(dir, path.Base(r.URL.Path))]
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(content))))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}))
	t.Cleanup(hub.Close)
	cache = t.TempDir()
	for name, value := range map[string]string{"HF_ENDPOINT": hub.URL, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "0", "HF_TOKEN": "none"} {
		t.Setenv(name, value)
	}
	return cache
}

func someText(t *testing.T) string {
	t.Helper()
	text := filepath.Join(t.TempDir(), "text.txt")
	require.NoError(t, os.WriteFile(text, []byte(strings.Repeat("Warp and weft. ", 20)), 0o600))
	return text
}

func assertRefused(t *testing.T, got outcome, about ...any) {
	t.Helper()
	assert.Equal(t, 2, got.status, about)
	assert.Contains(t, got.err, "would destroy an input", about)
}

// assertSpared names each file under dir as the output of each command that writes.
func assertSpared(t *testing.T, model, dir string) {
	t.Helper()
	before, text := contents(t, dir), someText(t)
	require.NotEmpty(t, before)
	for out := range before {
		assertRefused(t, jacquardWith(t, "", "quantize", model, out, "q8_0"), model, out)
		assertRefused(t, jacquardWith(t, "", "perplexity", "-m", model, "-f", text, "-c", "16", "--no-overlay", "--logits", out), model, out)
		assertRefused(t, jacquardWith(t, "", "qualify", "-m", model, "--device", "cpu", "--no-overlay", "--to", out), model, out)
	}
	assert.True(t, assert.ObjectsAreEqual(before, contents(t, dir)), "a file changed")
}

func TestNoCommandOverwritesAnotherPartOfItsModel(t *testing.T) {
	parts := splitGGUF(t)
	dir := filepath.Dir(parts[0])
	for _, model := range []string{parts[0], parts[2], dir} {
		assertSpared(t, model, dir)
	}
	for range 2 {
		assert.Zero(t, jacquardWith(t, "", "quantize", parts[0], filepath.Join(dir, "m.gguf"), "q8_0").status, "a neighbour is no part")
	}
}

func TestNoCommandOverwritesAFileOfItsFolder(t *testing.T) {
	dir := testmodel.Folder(t, "llama")
	assertSpared(t, dir, dir)
	assertSpared(t, filepath.Join(dir, "config.json"), dir)

	// An index may lead into a folder below.
	weights, index := filepath.Join(dir, "model.safetensors"), map[string]string{}
	_, tensors := testmodel.Checkpoint(t, "llama")
	for _, w := range tensors {
		index[w.Name] = "below/1.safetensors"
	}
	text, err := json.Marshal(map[string]any{"weight_map": index})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(weights+".index.json", text, 0o600))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "below"), 0o700))
	require.NoError(t, os.Rename(weights, filepath.Join(dir, "below", "1.safetensors")))
	assertSpared(t, dir, dir)

	for range 2 {
		assert.Zero(t, jacquardWith(t, "", "quantize", dir, filepath.Join(dir, "q8.gguf"), "q8_0").status, "an earlier result is no input")
	}
}

func TestNoCommandOverwritesItsModelInTheHubsCache(t *testing.T) {
	for _, dir := range []string{filepath.Dir(splitGGUF(t)[0]), testmodel.Folder(t, "llama")} {
		repository := filepath.Join(onHub(t, dir), "models--o--r")
		require.Zero(t, jacquardWith(t, "", "pull", "o/r").status)
		assertSpared(t, "hf:o/r", repository)

		token := filepath.Join(t.TempDir(), "token")
		require.NoError(t, os.WriteFile(token, []byte("secret"), 0o600))
		t.Setenv("HF_TOKEN_PATH", token)
		assertSpared(t, "hf:o/r", filepath.Dir(token))
	}
}

func TestNoCommandOverwritesItsModelThroughALink(t *testing.T) {
	parts, links := splitGGUF(t), t.TempDir()
	if err := os.Symlink(parts[1], filepath.Join(links, "soft")); err != nil {
		t.Skip(err)
	}
	require.NoError(t, os.Link(parts[2], filepath.Join(links, "hard")))
	assertSpared(t, parts[0], links)
}

func TestNoCommandOverwritesItsTextOrItsOverlay(t *testing.T) {
	model, text := testmodel.GGUF(t, "llama", dtype.Q80), someText(t)
	dir := filepath.Dir(text)
	overlay := filepath.Join(dir, "overlay.hcl")
	require.NoError(t, os.WriteFile(overlay, []byte("format = 1\n"), 0o600))
	before := contents(t, dir)
	perplexity := []string{"perplexity", "-m", model, "-c", "16", "--overlay", overlay, "--logits"}
	assertRefused(t, jacquardWith(t, "", append(perplexity, text, "-f", text)...))
	assertRefused(t, jacquardWith(t, "", append(perplexity, overlay, "-f", text)...))
	assertRefused(t, jacquardWith(t, "", "qualify", "-m", model, "--device", "cpu", "-f", text, "--to", text))

	run := func(command func(t *testing.T, streams cli.IO) int) outcome {
		in, err := os.Open(text)
		require.NoError(t, err)
		defer func() { assert.NoError(t, in.Close()) }()
		var log bytes.Buffer
		status := command(t, cli.IO{In: in, Out: &log, Err: &log})
		return outcome{status, "", log.String()}
	}
	assertRefused(t, run(func(t *testing.T, streams cli.IO) int {
		return cli.Jacquard(t.Context(), append(perplexity, text, "-f", "-"), streams)
	}))
	for _, page := range []string{"grid", "switches"} {
		assertRefused(t, run(func(t *testing.T, streams cli.IO) int {
			return cli.Resolve(t.Context(), []string{page, "--overlay", overlay, "-o", overlay}, streams)
		}))
	}
	assert.Equal(t, before, contents(t, dir))
}

// zeroFrom leaves a file as an interrupted download does.
func zeroFrom(t *testing.T, path string, share float64) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	clear(data[int(share*float64(len(data))):])
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func TestAnInterruptedDownloadIsRefusedAndPullRepairsIt(t *testing.T) {
	onHub(t, filepath.Dir(testmodel.GGUF(t, "llama", dtype.Q80)))
	run := []string{"run", "-m", "hf:o/r", "--no-overlay", "--temp", "0", "-n", "8", "Why?"}
	want := jacquardWith(t, "", run...)
	require.Zero(t, want.status, want.err)
	zeroFrom(t, strings.TrimSpace(jacquardWith(t, "", "pull", "o/r").out), 0.5)

	for _, args := range [][]string{run, {"doctor", "-m", "hf:o/r"}, {"quantize", "hf:o/r", filepath.Join(t.TempDir(), "out"), "q4_0"}} {
		got := jacquardWith(t, "", args...)
		assert.Equal(t, outcome{1, "", got.err}, got, args)
		assert.Contains(t, got.err, "looks incomplete", args)
		assert.Contains(t, got.err, "jacquard pull hf:o/r", args)
	}
	require.Zero(t, jacquardWith(t, "", "pull", "o/r").status)
	assert.Equal(t, want.out, jacquardWith(t, "", run...).out)
}

func TestAnyPartOfAModelMayBeTheIncompleteOne(t *testing.T) {
	for i := range 3 {
		parts := splitGGUF(t)
		zeroFrom(t, parts[i], 0.5)
		assert.Contains(t, jacquardWith(t, "", "run", "-m", parts[0], "Hi").err, filepath.Base(parts[i])+": the file looks incomplete")
	}
	dir := testmodel.Folder(t, "llama")
	zeroFrom(t, filepath.Join(dir, "model.safetensors"), 0.5)
	assert.Contains(t, jacquardWith(t, "", "run", "-m", dir, "Hi").err, "model.safetensors: the file looks incomplete")
}
