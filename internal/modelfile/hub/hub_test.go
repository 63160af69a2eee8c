package hub

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/sys/environ"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

const weights = "0123456789"

func oneGGUF(t *testing.T) *fakeHub {
	t.Helper()
	return newFakeHub(t, map[string]string{"m.gguf": weights, "mmproj-f16.gguf": "eyes", "README.md": "about"})
}

func TestASentenceTransformersFolderComesWithItsModules(t *testing.T) {
	wanted := []string{
		"1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors", "config.json", "config_sentence_transformers.json",
		"model.safetensors", "modules.json", "sentence_bert_config.json", "tokenizer.json",
	}
	files := map[string]string{"2_Dense/pytorch_model.bin": "twin", "onnx/config.json": "other"}
	for _, name := range wanted {
		files[name] = name
	}
	h := newFakeHub(t, files)
	dir, err := h.fetch("hf:o/r")
	require.NoError(t, err)
	assert.ElementsMatch(t, wanted, listFiles(dir))
}

func TestFolder(t *testing.T) {
	h := newFakeHub(t, map[string]string{
		"config.json": "{}", "tokenizer.json": "{}", "chat_template.jinja": "",
		indexFile:       `{"weight_map": {"x": "1.safetensors", "y": "2.safetensors", "z": "1.safetensors"}}`,
		"1.safetensors": "one", "2.safetensors": "two", "consolidated.safetensors": "all", "m.gguf": weights,
	})
	finished := map[string]bool{}
	dir, err := Fetch(t.Context(), "hf:o/r", Options{Env: h.env, Progress: func(file string, done, total int64) {
		finished[file] = done == total
	}})
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(h.repoDir(), "snapshots", h.commit), dir)
	assert.Equal(t, []string{"1.safetensors", "2.safetensors", "chat_template.jinja", "config.json", indexFile, "tokenizer.json"}, listFiles(dir))
	assert.Equal(t, map[string]bool{"1.safetensors": true, "2.safetensors": true, "config.json": true, indexFile: true}, finished,
		"the other two are empty or share a blob")
	assert.Equal(t, "two", readFile(t, filepath.Join(dir, "2.safetensors")))
	assert.Equal(t, h.commit, readFile(t, filepath.Join(h.repoDir(), "refs", "main")))

	cached, _ := Cached("hf:o/r", h.env)
	assert.Equal(t, dir, cached)
	require.NoError(t, os.Remove(filepath.Join(dir, "2.safetensors")))
	_, ok := Cached("hf:o/r", h.env)
	assert.False(t, ok, "a shard is missing")
}

func TestAnAdaptersFolder(t *testing.T) {
	files := map[string]string{adapterConfigFile: "{}", "adapter_model.safetensors": weights, "training_args.bin": "x"}
	for _, merged := range []bool{false, true} {
		if merged {
			files["merged.gguf"] = "whole"
		}
		h := newFakeHub(t, files)
		dir, err := Fetch(t.Context(), "hf:o/r", Options{Env: h.env, Adapter: merged})
		require.NoError(t, err)
		assert.Equal(t, []string{adapterConfigFile, "adapter_model.safetensors"}, listFiles(dir))
		if merged {
			h.expect("hf:o/r", "whole")
		}
	}
}

func TestChoosingAGGUF(t *testing.T) {
	oneGGUF(t).expect("hf:o/r", weights)

	h := newFakeHub(t, map[string]string{
		"q4 #1%.gguf": "small", "Q8/m-00001-of-00002.gguf": "first", "Q8/m-00002-of-00002.gguf": "second", "z-00001-of-00002.gguf": "half",
	})
	const list = "\n  Q8/m-00001-of-00002.gguf\n  q4 #1%.gguf\n  z-00001-of-00002.gguf"
	for ref, want := range map[string]string{
		"hf:o/r":                       "has 3 GGUF models; add a slash and one of these to its name:" + list,
		"hf:o/r/other.gguf":            "no such file; it has:" + list,
		"hf:o/r/z-00001-of-00002.gguf": `lacks "z-00002-of-00002.gguf"`,
	} {
		_, err := h.fetch(ref)
		assert.ErrorContains(t, err, want)
	}
	h.expect("HF:o/r/Q4 #1%.GGUF", "small")
	first := h.expect("hf:o/r/Q8/m-00002-of-00002.gguf", "first")
	assert.Equal(t, "second", readFile(t, gguf.Parts(first)[1]))

	_, err := newFakeHub(t, map[string]string{"pytorch_model.bin": ""}).fetch("hf:o/r")
	assert.ErrorContains(t, err, "neither a GGUF file nor")
}

func TestCachedModel(t *testing.T) {
	h := oneGGUF(t)
	h.env.Vars["HF_HUB_OFFLINE"] = "1"
	_, err := h.fetch("hf:o/r")
	require.ErrorContains(t, err, "HF_HUB_OFFLINE is set")

	h.env.Vars["HF_HUB_OFFLINE"] = "0"
	h.expect("hf:o/r", weights)
	h.seen()
	h.expect("hf:o/r", weights)
	assert.Len(t, h.seen(), 1, "it only asks for the newest commit")

	for _, status := range []int{http.StatusServiceUnavailable, http.StatusUnauthorized, http.StatusOK} {
		h.answer(func(w http.ResponseWriter, _ *http.Request) bool { http.Error(w, "<html>", status); return true })
		h.expect("hf:o/r", weights)
		assert.Len(t, h.seen(), 1, "it does not retry")
	}
	h.answer(func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true })
	h.expect("hf:o/r", weights)

	h.seen()
	h.env.Vars["HF_HUB_OFFLINE"] = "TRUE"
	h.expect("hf:o/r/m.gguf", weights)
	assert.Empty(t, h.seen())
}

func TestNewCommit(t *testing.T) {
	h := newFakeHub(t, map[string]string{"a.gguf": "old", "b.gguf": "same"})
	h.expect("hf:o/r/a.gguf", "old")
	old := h.expect("hf:o/r/b.gguf", "same")
	h.change(func() {
		h.commit, h.files = strings.Repeat("b", 40), map[string]string{"a.gguf": "new", "b.gguf": "same"}
	})
	fresh := h.expect("hf:o/r/a.gguf", "new")
	for ref, want := range map[string]string{"hf:o/r/a.gguf": fresh, "hf:o/r/b.gguf": old} {
		path, _ := Cached(ref, h.env)
		assert.Equal(t, want, path)
	}
	h.seen()
	assert.NotEqual(t, old, h.expect("hf:o/r/b.gguf", "same"))
	assert.Empty(t, h.ranges(), "its blob is reused")
}

// As in a cache that was moved with absolute links in it.
func TestALinkThatLeadsNowhereIsMended(t *testing.T) {
	h := newFakeHub(t, map[string]string{"a.gguf": "same", "b.gguf": "same"})
	sound, broken := h.expect("hf:o/r/a.gguf", "same"), h.expect("hf:o/r/b.gguf", "same")
	require.NoError(t, os.Remove(broken))
	if err := os.Symlink(filepath.Join(t.TempDir(), "gone"), broken); err != nil {
		t.Skip(err)
	}
	h.expect("hf:o/r/b.gguf", "same")
	assert.Equal(t, "same", readFile(t, sound), "the blob stays for its other links")
}

func TestATokenAsPeopleSaveIt(t *testing.T) {
	h := oneGGUF(t)
	file := filepath.Join(h.env.Vars["HF_HOME"], "token")
	writeFile(t, file, "hf_mine\nhf_other\n")
	_, err := h.fetch("hf:o/r")
	require.ErrorContains(t, err, "check HF_TOKEN or the saved token")
	assert.NotContains(t, err.Error(), "hf_mine")

	writeFile(t, file, "\xff\xfeh\x00f\x00\r\x00\n\x00") // by Windows PowerShell's ">"
	h.expect("hf:o/r", weights)
	assert.Equal(t, "Bearer hf", h.seen()[0].Header.Get("Authorization"))
}

func TestTokenGoesToTheEndpointAlone(t *testing.T) {
	h := oneGGUF(t)
	h.env.Vars["HF_TOKEN"] = "hf_mine"
	h.expect("hf:o/r", weights)
	var tokens []string
	for _, r := range h.seen() {
		tokens = append(tokens, r.Header.Get("Authorization"))
	}
	// The storage differs from the hub only by port, where net/http would pass the token on.
	assert.Equal(t, []string{"Bearer hf_mine", "Bearer hf_mine", "Bearer hf_mine", ""}, tokens)
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		status            int
		code, token, want string
	}{
		{401, "", "", "private or does not exist; check its name, or set HF_TOKEN"},
		{401, "", "hf_mine", "the token was not accepted"},
		{403, "GatedRepo", "hf_mine", "accept its terms at http://127.0.0.1"},
		{403, "", "", "access is denied"},
		{404, "", "", "no such repository, revision or file"},
		{200, "", "", "does not answer as a hub does"},
	} {
		h := oneGGUF(t)
		h.env.Vars["HF_TOKEN"] = c.token
		h.answer(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("X-Error-Code", c.code)
			w.WriteHeader(c.status)
			return true
		})
		_, err := Fetch(t.Context(), "hf:o/r", Options{Env: h.env})
		assert.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "hf_mine")
		assert.Len(t, h.seen(), 1)
	}
}

func TestServerCannotChoosePaths(t *testing.T) {
	const outside = "../../../../outside"
	indexed := func(shard string) map[string]string {
		return map[string]string{"config.json": "1", "tokenizer.json": "2", shard: "x", indexFile: fmt.Sprintf(`{"weight_map": {"w": %q}}`, shard)}
	}
	commit, checksum := oneGGUF(t), oneGGUF(t)
	commit.change(func() { commit.commit = outside })
	checksum.answer(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("X-Linked-Etag", outside)
		w.Header().Set("X-Linked-Size", "1")
		return r.Method == http.MethodHead
	})
	for h, want := range map[*fakeHub]string{
		newFakeHub(t, map[string]string{outside + ".gguf": "x"}): "not a plain path",
		newFakeHub(t, map[string]string{`..\m.gguf`: "x"}):       "not a plain path",
		newFakeHub(t, indexed(outside)):                          "not inside the model's folder",
		newFakeHub(t, indexed("outside\n")):                      "not a plain path",
		commit:                                                   "is not a commit",
		checksum:                                                 "gave no checksum",
	} {
		_, err := h.fetch("hf:o/r")
		assert.ErrorContains(t, err, want)
		for _, name := range listFiles(h.env.Vars["HF_HOME"]) {
			assert.NotContains(t, name, "outside")
		}
	}
}

// The cache is shared both ways: each side finds, offline, what the other fetched.
func TestRealHubAndHuggingFaceHub(t *testing.T) {
	testenv.Network(t)
	const repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
	env, cache := environ.Read(), t.TempDir()
	env.Vars["HF_HUB_CACHE"] = cache
	python := func(script string) string {
		command := exec.CommandContext(t.Context(), testenv.Python(t), "-c",
			"import sys, huggingface_hub as h\nrepo, cache = sys.argv[1:]\n"+script, repo, cache)
		command.Stderr = t.Output()
		output, err := command.Output()
		require.NoError(t, err)
		return strings.TrimSpace(string(output))
	}
	theirs := python(`print(h.hf_hub_download(repo, "tokenizer.json", cache_dir=cache))`)

	fetched := map[string]bool{}
	dir, err := Fetch(t.Context(), "hf:"+repo, Options{Env: env, Progress: func(file string, _, _ int64) { fetched[file] = true }})
	require.NoError(t, err)
	assert.Equal(t, filepath.Dir(theirs), dir)
	assert.True(t, fetched[weightsFile] && !fetched["tokenizer.json"], "fetched %v", fetched)

	assert.Equal(t, filepath.Join(dir, weightsFile), python(`
scan = h.scan_cache_dir(cache)
assert not scan.warnings and len(scan.repos) == 1, scan.warnings
print(h.hf_hub_download(repo, "model.safetensors", cache_dir=cache, local_files_only=True))`))
}
