package hub

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/sys/environ"
)

func TestCacheLocation(t *testing.T) {
	env := environ.Snapshot{Vars: map[string]string{}}
	_, err := cacheRoot(env)
	require.ErrorContains(t, err, "set HF_HOME")

	env.Home = "home"
	for _, step := range [][3]string{ // each outranks those before it
		{"UNRELATED", "x", "home/.cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "xdg", "xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "home/hf/hub"},
		{"HF_HUB_CACHE", "models", "models"},
	} {
		env.Vars[step[0]] = step[1]
		root, err := cacheRoot(env)
		require.NoError(t, err)
		assert.Equal(t, filepath.FromSlash(step[2]), root)
	}
}

func TestTokenSources(t *testing.T) {
	home := t.TempDir()
	env := environ.Snapshot{Vars: map[string]string{"HF_HOME": home}}
	assert.Empty(t, readToken(env))
	writeFile(t, filepath.Join(home, "token"), "\ufeffsaved\r\n")
	assert.Equal(t, "saved", readToken(env))
	env.Vars["HF_TOKEN"] = "given"
	assert.Equal(t, "given", readToken(env))
}

func TestBadSettings(t *testing.T) {
	for name, value := range map[string]string{"HF_ENDPOINT": "mirror", "HF_HUB_OFFLINE": "maybe", "HF_HUB_DOWNLOAD_TIMEOUT": "0"} {
		_, err := readSettings(environ.Snapshot{Home: t.TempDir(), Vars: map[string]string{name: value}})
		assert.ErrorContains(t, err, name)
	}
}

func TestBadReferences(t *testing.T) {
	for _, ref := range []string{"o/r", "hf:", "hf:r", "hf:../r", "hf:o--x/r", "hf:o/r?x", "hf:o/r/../m.gguf"} {
		_, err := parseRef(ref, environ.Snapshot{})
		assert.ErrorContains(t, err, ref)
	}
}

func FuzzReference(f *testing.F) {
	f.Add("hf:owner/repo.v2/Q4/m-00001-of-00002.gguf")
	f.Fuzz(func(t *testing.T, ref string) {
		if r, err := parseRef(ref, environ.Snapshot{}); err == nil {
			snapshot := newCache("root", r.repo).snapshot("commit")
			require.True(t, strings.HasPrefix(newCache("root", r.repo).ref(r.revision), newCache("root", r.repo).ref("")))
			require.Len(t, strings.Split(filepath.ToSlash(snapshot), "/"), 4)
			require.True(t, strings.HasPrefix(filepath.Join(snapshot, r.dir, r.file), snapshot))
		}
	})
}
