package hub

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
)

// longHeader is a GGUF of 1.1 MB, of which 100 kB are its header.
func longHeader(t *testing.T) string {
	t.Helper()
	data := bytes.Repeat([]byte{1, 2, 3, 4}, 1<<18)
	var file bytes.Buffer
	require.NoError(t, gguf.Write(t.Context(), &file, &plugin.File{
		Metadata: plugin.Metadata{"general.description": strings.Repeat("x", 100_000)},
		Weights:  []*graph.Weight{{Name: "w", Type: dtype.F32, Shape: []int{1 << 18}, Source: graph.Memory{Data: data, RowBytes: len(data)}}},
	}, nil))
	return file.String()
}

func TestVetSeesTheHeaderAndNoByteComesTwice(t *testing.T) {
	content := longHeader(t)
	for _, honoursRange := range []bool{true, false} {
		h := newFakeHub(t, map[string]string{"m.gguf": content})
		h.answer(func(w http.ResponseWriter, r *http.Request) bool {
			if isStorage(r) && !honoursRange {
				_, _ = io.WriteString(w, content)
			}
			return isStorage(r) && !honoursRange
		})
		var outlines []string
		h.options.Vet = func(path string) error {
			outlines = append(outlines, path)
			assert.Equal(t, content[:4*firstBytes], readFile(t, path))
			return nil
		}
		h.expect("hf:o/r", content)
		assert.Equal(t, []string{"bytes=0-65535", "bytes=65536-262143", "bytes=262144-"}, h.ranges())
		h.expect("hf:o/r", content)
		require.Len(t, outlines, 1, "what is cached is not vetted")
		assert.NoDirExists(t, filepath.Dir(outlines[0]))
	}
}

var errStrange = errors.New("strange")

func refuse(path string) error { return fmt.Errorf("%s: %w", path, errStrange) }

func TestARefusalLeavesNothing(t *testing.T) {
	h := newFakeHub(t, map[string]string{"m.gguf": longHeader(t)})
	h.options.Vet = refuse
	_, err := h.fetch("hf:o/r")
	require.ErrorIs(t, err, errStrange)
	assert.Regexp(t, "^m.gguf: strange", err.Error())
	assert.Len(t, h.ranges(), 2)
	assert.Empty(t, namesUnder(h.env.Vars["HF_HOME"]))

	h.options.Regardless = true
	h.expect("hf:o/r", h.files["m.gguf"])
	assert.Equal(t, []string{"the model is downloaded as asked, but will not run here: m.gguf: strange"}, h.warnings)
}

func TestAConfigIsJudgedBeforeAnyShardIsRead(t *testing.T) {
	h := newFakeHub(t, map[string]string{configFile: "{}", "tokenizer.json": "{ }", weightsFile: weights})
	h.options.Vet, h.options.VetConfig = func(string) error { return nil }, refuse
	_, err := h.fetch("hf:o/r")
	require.ErrorContains(t, err, "config.json: strange")
	for _, r := range h.seen()[1:] {
		assert.True(t, r.Method == http.MethodHead || strings.HasSuffix(r.URL.Path, configFile), r.URL.Path)
	}
}

func TestAnUpdateThatIsRefusedLeavesTheCachedModelInUse(t *testing.T) {
	h := oneGGUF(t)
	h.expect("hf:o/r", weights)
	h.change(func() { h.commit, h.files = strings.Repeat("b", 40), map[string]string{"m.gguf": "new"} })
	h.options.Vet = refuse
	h.expect("hf:o/r", weights)
	require.Len(t, h.warnings, 1)
	assert.Contains(t, h.warnings[0], "stays as it is cached")
}

func TestTheDiskMustHaveRoomForWhatIsMissing(t *testing.T) {
	h := oneGGUF(t)
	h.free = 6
	_, err := h.fetch("hf:o/r")
	require.ErrorContains(t, err, "the download needs")
	assert.Empty(t, h.ranges())
	writeFile(t, h.partial(), "0123")
	h.expect("hf:o/r", weights)

	free, known := freeSpace(nearestFolder(filepath.Join(os.TempDir(), "not", "yet")))
	assert.True(t, known && free > 0)
}
