package hub

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const halfZeros = "01234\x00\x00\x00\x00\x00"

func TestADamagedBlobIsFetchedAgain(t *testing.T) {
	for _, damage := range []string{halfZeros, "0123456788", "01234", "", weights + "0"} {
		h := oneGGUF(t)
		h.verify = true
		path := h.expect("hf:o/r", weights)
		writeFile(t, path, damage)
		h.seen()
		h.expect("hf:o/r", weights)
		assert.Len(t, h.ranges(), 1, "%q", damage)
		assert.Equal(t, weights, readFile(t, filepath.Join(h.repoDir(), "blobs", lfsHash(weights))))

		require.NoError(t, os.RemoveAll(filepath.Join(h.env.Vars["HF_HOME"], "hub", ".locks")))
		h.expect("hf:o/r", weights)
		assert.Empty(t, h.ranges(), "a sound blob is not fetched")
		assert.NoDirExists(t, filepath.Join(h.env.Vars["HF_HOME"], "hub", ".locks"), "nor is anything written")
	}
}

func TestEveryFileOfAFolderIsRepaired(t *testing.T) {
	files := map[string]string{
		"config.json": "{ }", "tokenizer.json": "{}", indexFile: `{"weight_map": {"x": "1.safetensors", "y": "2.safetensors"}}`,
		"1.safetensors": "one", "2.safetensors": "two",
	}
	h := newFakeHub(t, files)
	h.verify = true
	dir, err := h.fetch("hf:o/r")
	require.NoError(t, err)
	for name, content := range files {
		writeFile(t, filepath.Join(dir, name), strings.Repeat("\x00", len(content)))
		_, err := h.fetch("hf:o/r")
		require.NoError(t, err)
		assert.Equal(t, content, readFile(t, filepath.Join(dir, name)))
	}
}

// As in a cache on a disk that has no links.
func TestADamagedCopyOfABlobIsReplaced(t *testing.T) {
	h := oneGGUF(t)
	h.verify = true
	path := h.expect("hf:o/r", weights)
	require.NoError(t, os.Remove(path))
	writeFile(t, path, halfZeros)
	h.seen()
	h.expect("hf:o/r", weights)
	assert.Empty(t, h.ranges(), "the blob is sound")
}

func TestANewCommitDoesNotInheritADamagedBlob(t *testing.T) {
	h := oneGGUF(t)
	writeFile(t, h.expect("hf:o/r", weights), halfZeros)
	h.change(func() { h.commit = strings.Repeat("b", 40) })
	h.expect("hf:o/r", weights)
}

func TestDamageThatCannotBeRepairedIsAnError(t *testing.T) {
	failing := func(where func(*http.Request) bool) func(*fakeHub) {
		return func(h *fakeHub) {
			h.answer(func(w http.ResponseWriter, r *http.Request) bool {
				if where(r) {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				return where(r)
			})
		}
	}
	for _, c := range []struct {
		cutOff func(*fakeHub)
		reason string
	}{
		{func(h *fakeHub) { h.env.Vars["HF_HUB_OFFLINE"] = "1" }, "HF_HUB_OFFLINE is set"},
		{failing(func(*http.Request) bool { return true }), "503"},
		{failing(isStorage), "503"},
	} {
		h := oneGGUF(t)
		h.verify = true
		path := h.expect("hf:o/r", weights)
		c.cutOff(h)
		h.expect("hf:o/r", weights)

		writeFile(t, path, halfZeros)
		_, err := h.fetch("hf:o/r")
		assert.ErrorContains(t, err, "m.gguf: the cached copy is damaged")
		assert.ErrorContains(t, err, c.reason)
		assert.Equal(t, halfZeros, readFile(t, path), "nothing is deleted")
	}
}

func TestCheckingCanBeCancelled(t *testing.T) {
	h := oneGGUF(t)
	h.expect("hf:o/r", weights)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Fetch(ctx, "hf:o/r", Options{Env: h.env, Verify: true, Checking: func(string, int64, int64) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
	assert.NotErrorIs(t, err, errDamaged)
}
