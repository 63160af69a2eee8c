package hub

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/sys/environ"
)

func TestWhatPeoplePaste(t *testing.T) {
	env := environ.Snapshot{Vars: map[string]string{"HF_ENDPOINT": "https://mirror.test/hub/"}}
	for want, forms := range map[string][]string{
		"hf:o/r": {
			"HF:o/r/", "hf://o/r", "hf://models/o/r", "hf:o/r@main", "hf.co/o/r:latest", "huggingface.co/o/r", "hf:hf.co/o/r", "https://huggingface.co/o/r#usage",
			"http://www.huggingface.co/o/r/tree/main/", "https://huggingface.co/o/r/blob/main/model-00001-of-00002.safetensors",
			"https://me:secret@huggingface.co/o/r?library=transformers\n", "https://mirror.test/hub/o/r",
		},
		"hf:o/r:Q4_K_M":             {"hf.co/o/r:Q4_K_M", "https://hf.co/o/r:Q4_K_M", "hf://o/r:Q4_K_M"},
		"hf:o/r@v1.0:UD-Q4_K_XL":    {"hf:o/r:UD-Q4_K_XL@v1.0"},
		"hf:o/r@refs/pr/7":          {"hf:o/r@refs%2Fpr%2F7", "https://huggingface.co/o/r/tree/refs%2Fpr%2F7"},
		"hf:o/r@refs/pr/7:q8_0":     {"hf:o/r:q8_0@refs/pr/7"},
		"hf:o/r@refs/pr/7/a/m.gguf": {"hf:o/r/a/m.gguf@refs/pr/7", "https://huggingface.co/o/r/blob/refs/pr/7/a/m.gguf"},
		"hf:o/r@my%2Fbranch":        {"https://huggingface.co/o/r/tree/my%2Fbranch"},
		"hf:o/r@0123abc":            {"https://huggingface.co/o/r/commit/0123abc"},
		"hf:o/r/Q8_0":               {"https://huggingface.co/o/r/tree/main/Q8_0"},
		"hf:o/r/m.gguf":             {"hf.co/o/r:m.gguf", "https://huggingface.co/o/r?show_file_info=m.gguf", "https://huggingface.co/o/r/tree/main?show_file_info=m.gguf"},
		"hf:o/r/a b@1%.gguf":        {"https://huggingface.co/o/r/resolve/main/a%20b@1%25.gguf?download=true"},
	} {
		for _, form := range append(forms, want) {
			assert.True(t, IsRef(form), form)
			r, err := parseRef(form, env)
			assert.NoError(t, err, form)
			assert.Equal(t, want, r.String(), form)
		}
	}
	for form, want := range map[string]string{
		"hf:r": "no owner", "hf:o/r:": "not a quantisation", "hf:o/r:a:b": "not a quantisation", "hf:o/r@": "not a branch", "hf:o/r@..": "not a branch",
		"hf:o/r@..%2F..%2Fx": "not a branch", "hf:o/r:Q8_0/m.gguf": "both a file and", "hf:o/r/../m.gguf": "not a plain path", "hf:o--p/r": "no repository can",
		"hf://datasets/o/r": "datasets", "https://huggingface.co/spaces/o/r": "spaces", "https://huggingface.co/o/r/discussions/3": "neither the repository nor",
		"https://huggingface.co/o/r/blob/main/%2e%2e/m.gguf": "not a plain path", "https://huggingface.co/o": "no owner",
		"https://huggingface.co.other.test/o/r?secret": "neither the Hugging Face hub", "https://huggingface.co:secret@other.test/o/r": `"other.test" is neither`,
	} {
		_, err := parseRef(form, env)
		require.ErrorContains(t, err, want, form)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAFolderThatIsNamedLikeTheHubStaysAFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("hf.co/o/r", 0o700))
	assert.False(t, IsRef("hf.co/o/r"))
	assert.True(t, IsRef("hf.co/o/other"))
	assert.Equal(t, "hf.co/o/r", Name("hf.co/o/r", environ.Snapshot{}))
}

func TestChoosingByQuantisation(t *testing.T) {
	many := strings.Fields(`a-mmproj-F16.gguf mtp-m-Q8_0.gguf imatrix.gguf m-BF16.gguf m-F16.gguf m-Q6_K_L.gguf m-Q6_K.gguf m-IQ4_XS.gguf
		m-UD-Q4_K_M.gguf m-Q4_K_M.gguf m-UD-Q4_K_XL.gguf m-dflash-Q8_0.gguf m_q4_0-it.gguf Q8_0/m-Q8_0-00002-of-00002.gguf Q8_0/m-Q8_0-00001-of-00002.gguf Q2_K/m.gguf`)
	const split = "Q8_0/m-Q8_0-00001-of-00002.gguf"
	for _, c := range []struct {
		files             []string
		suffix, want, err string
	}{
		{many, "", "m-Q4_K_M.gguf", ""}, {many, ":q4_k_m", "m-Q4_K_M.gguf", ""}, {many, ":UD-Q4_K_M", "m-UD-Q4_K_M.gguf", ""},
		{many, ":Q4_K_XL", "m-UD-Q4_K_XL.gguf", ""}, {many, ":F16", "m-F16.gguf", ""}, {many, ":Q6_K", "m-Q6_K.gguf", ""},
		{many, ":Q8_0", split, ""}, {many, "/Q8_0", split, ""}, {many, ":Q4_0", "m_q4_0-it.gguf", ""}, {many, ":Q2_K", "Q2_K/m.gguf", ""},
		{many, ":mtp-m-Q8_0", "mtp-m-Q8_0.gguf", ""}, {many, "/mtp-m-Q8_0.gguf", "mtp-m-Q8_0.gguf", ""},
		{many, ":Q4_K", "", "has no Q4_K; it has:\n  Q2_K/m.gguf"}, {many, "/Q3", "", "no model in such a folder"},
		{[]string{"m-f16.gguf", "m.q8_0.gguf"}, "", "m.q8_0.gguf", ""},
		{[]string{"m-f16.gguf", "mtp-m-Q8_0.gguf"}, "", "m-f16.gguf", ""},
		{[]string{"m-f16.gguf", "mtp-m-Q8_0.gguf"}, ":Q8_0", "", "has no Q8_0"},
		{[]string{"m-MTP-Q8_0.gguf", "m-mtp-Q5_0.gguf"}, ":Q5_0", "m-mtp-Q5_0.gguf", ""},
		{[]string{"m-1B-Q4_K_M.gguf", "m-70B-Q4_K_M.gguf", "m-1B-Q8_0.gguf"}, "", "", "2 GGUF models that would do"},
		{[]string{"a\x1b[2J.gguf", "b.gguf"}, "", "", `a\x1b[2J.gguf`},
		{[]string{configFile, "tokenizer.json", weightsFile}, ":Q8_0", "", "leave out :Q8_0"},
		{[]string{configFile, "tokenizer.json", weightsFile, "m-Q8_0.gguf"}, ":Q8_0", "m-Q8_0.gguf", ""},
		{[]string{configFile, indexFile}, "", "", "it lacks tokenizer.json"},
		{[]string{"it/tokenizer.json"}, "/it", "", "it lacks it/config.json, it/model.safetensors"},
		{[]string{configFile, "tekken.json", weightsFile}, "", "", "only in tekken.json, which is not supported; use a GGUF"},
		{[]string{"it/" + configFile, "it/tokenizer.json", "it/" + weightsFile}, "/it", "it", ""},
	} {
		r, err := parseRef("hf:o/r"+c.suffix, environ.Snapshot{})
		require.NoError(t, err)
		s, err := choose(c.files, r, nil)
		if c.err != "" {
			assert.ErrorContains(t, err, c.err, c.suffix)
			continue
		}
		assert.NoError(t, err, c.suffix)
		assert.Equal(t, c.want, s.entry, c.suffix)
	}
}

// revised has m-Q8_0.gguf in three revisions, of which two share its blob.
func revised(t *testing.T) *fakeHub {
	t.Helper()
	h := newFakeHub(t, map[string]string{"m-Q8_0.gguf": weights, "m-Q4_K_M.gguf": "four"})
	h.others = map[string]version{
		"v1":        {strings.Repeat("b", 40), map[string]string{"m-Q8_0.gguf": weights}},
		"refs/pr/7": {strings.Repeat("c", 40), map[string]string{"m-Q8_0.gguf": "proposed"}},
	}
	return h
}

func TestRevisionsOnlineAndOffline(t *testing.T) {
	h := revised(t)
	h.expect("hf:o/r@refs/pr/7", "proposed")
	assert.Equal(t, strings.Repeat("c", 40), readFile(t, filepath.Join(h.repoDir(), "refs", "refs", "pr", "7")))
	_, ok := Cached("hf:o/r", h.env)
	assert.False(t, ok, "a pull request does not stand for main")
	_, err := h.fetch("hf:o/r@v2")
	require.ErrorContains(t, err, "no such branch, tag or commit")

	pinned := "hf:o/r@" + strings.Repeat("b", 40) + "/m-Q8_0.gguf"
	forms := map[string]string{
		"hf:o/r": "four", "hf.co/o/r:q8_0": weights, pinned: weights, "hf:o/r:Q8_0@v1": weights,
		"https://huggingface.co/o/r/resolve/refs%2Fpr%2F7/m-Q8_0.gguf?download=true": "proposed",
	}
	for ref, want := range forms {
		h.expect(ref, want)
	}
	assert.Equal(t, []string{"main", "refs/pr/7", "v1"}, listFiles(filepath.Join(h.repoDir(), "refs")))
	h.seen()
	h.expect(pinned, weights)
	assert.Empty(t, h.seen(), "a commit cannot have changed")

	forms["hf:o/r@ccccccc"] = "proposed"
	h.answer(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	for _, offline := range []string{"0", "1"} {
		h.env.Vars["HF_HUB_OFFLINE"] = offline
		for ref, want := range forms {
			h.expect(ref, want)
		}
	}
	_, err = h.fetch("hf:o/r@v1:Q4_K_M")
	assert.ErrorContains(t, err, "not in the cache", "main's does not stand for a tag's")
}
