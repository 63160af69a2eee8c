package jacquard_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func saved(t testing.TB, session *jacquard.Session) string {
	path := filepath.Join(t.TempDir(), "session")
	require.NoError(t, session.Save(path))
	return path
}

func TestALoadedSessionGoesOnAndBackAsTheSavedOneDoes(t *testing.T) {
	tokens := modeltest.Tokens(310, 1)
	for kind, family := range cacheKinds {
		path := testmodel.GGUF(t, family, dtype.Q80)
		first, session := modeltest.Open(t, path, jacquard.WithThreads(1))
		second, _ := modeltest.Open(t, path, jacquard.WithThreads(2))
		for _, held := range []int{0, 300, 256} { // the last is reached by going back to a checkpoint
			modeltest.Logits(t, session, tokens[:held], held)
			loaded, err := second.LoadSession(saved(t, session))
			require.NoError(t, err, kind)
			onFirst, onSecond := first.Stats().Tokens, second.Stats().Tokens
			for _, from := range []int{held, 290} {
				modeltest.RequireSameBits(t, modeltest.Logits(t, session, tokens, from), modeltest.Logits(t, loaded, tokens, from), kind)
			}
			assert.Equal(t, first.Stats().Tokens-onFirst, second.Stats().Tokens-onSecond, "%s: it read tokens again", kind)
		}
	}
}

func TestASavedSessionKeepsItsScope(t *testing.T) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80))
	cached(t, session, secret, ada)
	path := saved(t, session)
	assert.Positive(t, cached(t, lo.Must(model.LoadSession(path)), secret, ada))
	assert.Zero(t, cached(t, lo.Must(model.LoadSession(path)), secret, bob))

	cached(t, session, secret, jacquard.Generation{NoCache: true})
	require.NoError(t, session.Save(path))
	assert.Less(t, len(lo.Must(os.ReadFile(path))), 1000, "NoCache leaves nothing to save")
}

// The turns stay within a page, take a window round its ring, and go so far that only a checkpoint leads back.
func TestASavedSessionHasNothingOfATurnThatWasTakenBack(t *testing.T) {
	for kind, family := range cacheKinds {
		for _, types := range [][2]string{{"f16", "f16"}, {"q8_0", "turbo4"}} {
			model, _ := modeltest.Open(t, testmodel.GGUF(t, family, dtype.Q80), jacquard.WithCacheTypes(types[0], types[1]), jacquard.WithThreads(1))
			for _, turn := range []struct{ kept, taken int }{{40, 5}, {200, 100}, {200, 250}} {
				about, kept := fmt.Sprint(kind, types, turn), modeltest.Tokens(turn.kept+3, 1)
				var files [2][]byte
				for i := range files {
					session := lo.Must(model.NewSession())
					modeltest.Logits(t, session, kept[:turn.kept], turn.kept)
					want := modeltest.Logits(t, lo.Must(session.Fork()), kept, turn.kept)
					modeltest.Logits(t, session, slices.Concat(kept[:turn.kept], modeltest.Tokens(turn.taken, uint64(2+i))), math.MaxInt)
					modeltest.Logits(t, session, kept[:turn.kept], turn.kept)
					path := saved(t, session)
					files[i] = lo.Must(os.ReadFile(path))
					modeltest.RequireSameBits(t, want, modeltest.Logits(t, lo.Must(model.LoadSession(path)), kept, turn.kept), about)
				}
				assert.True(t, bytes.Equal(files[0], files[1]), about)
			}
		}
	}
}

func TestANewSavedSessionIsForItsOwnerAlone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no such modes")
	}
	_, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80))
	path := saved(t, session)
	assert.Equal(t, fs.FileMode(0o600), lo.Must(os.Stat(path)).Mode().Perm())
	require.NoError(t, os.Chmod(path, 0o640))
	require.NoError(t, session.Save(path))
	assert.Equal(t, fs.FileMode(0o640), lo.Must(os.Stat(path)).Mode().Perm(), "the owner's choice stays")
}

func TestASessionFromAnotherModelOrPlanIsRefused(t *testing.T) {
	path, quantised := testmodel.GGUF(t, "llama", dtype.F16), jacquard.WithCacheTypes("f16", "q8_0")
	_, session := modeltest.Open(t, path, quantised)
	modeltest.Logits(t, session, modeltest.Tokens(9, 1), 9)
	file := saved(t, session)

	// The same header, over weights of which a stretch has moved.
	tuned, contents := filepath.Join(t.TempDir(), "tuned.gguf"), lo.Must(os.ReadFile(path))
	for i := len(contents) / 2 &^ 3; i < len(contents)*3/4; i += 4 {
		contents[i] ^= 1
	}
	require.NoError(t, os.WriteFile(tuned, contents, 0o600))
	for _, c := range []struct {
		path   string
		option jacquard.Option
		want   string
	}{
		{tuned, quantised, "fingerprint"},
		{testmodel.GGUF(t, "qwen35", dtype.F16), quantised, "fingerprint"},
		{tuned, jacquard.WithContext(512), "fingerprint"},
		{tuned, jacquard.WithBatch(7), "batch size"},
		{path, jacquard.WithQuant("q8_0", false), "fingerprint"},
		{path, jacquard.WithMetadata("llama.rope.freq_base", 777.0), "fingerprint"},
		{path, jacquard.WithCacheTypes("f16", "q4_0"), `value cache type was "q8_0", and is now "q4_0"`},
		{path, jacquard.WithPrefill("exact"), "prefill mode"},
		{path, jacquard.WithContext(512), "context size"},
		{path, jacquard.WithBatch(7), "batch size"},
		{path, jacquard.WithParam("sparse_v_tau", "tau", 0.25), "approximate features"},
	} {
		model, _ := modeltest.Open(t, c.path, quantised, c.option)
		_, err := model.LoadSession(file)
		assert.ErrorIs(t, err, jacquard.ErrForeignSession, c.want)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestOneBitOfAnyTensorMakesAnotherModel(t *testing.T) {
	file := lo.Must(testmodel.File("qwen3moe", dtype.F16))
	open := func() (*jacquard.Model, *jacquard.Session) {
		path := filepath.Join(t.TempDir(), "model.gguf")
		require.NoError(t, testmodel.Write(t.Context(), path, file))
		return modeltest.Open(t, path, jacquard.WithoutSelfCheck(), jacquard.WithThreads(2))
	}
	_, session := open()
	path := saved(t, session)
	for i, w := range file.Weights {
		data := slices.Clone(lo.Must(w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes()))))
		w.Source = graph.Memory{Data: data, RowBytes: w.RowBytes()}
		// The low bit of a number: in the last row, or in the second.
		at := []int{len(data) - w.Type.Bytes(1), w.RowBytes() % len(data)}[i%2]
		data[at] ^= 1
		model, _ := open()
		_, err := model.LoadSession(path)
		assert.ErrorIs(t, err, jacquard.ErrForeignSession, w.Name)
		require.NoError(t, model.Close())
		data[at] ^= 1
	}
	same, _ := open()
	_, err := same.LoadSession(path)
	assert.NoError(t, err)
}

func TestADamagedSessionIsRefusedAndLeavesNothing(t *testing.T) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "qwen35", dtype.Q80))
	modeltest.Logits(t, session, modeltest.Tokens(9, 1), 9)
	path := saved(t, session)
	require.NoError(t, session.Close())
	whole := lo.Must(os.ReadFile(path))
	for _, at := range []int{3, 19, 22, len(whole) / 2, len(whole) - 9, len(whole) - 1} {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x40
		for _, contents := range [][]byte{whole[:at], flipped} {
			require.NoError(t, os.WriteFile(path, contents, 0o600))
			_, err := model.LoadSession(path)
			require.Error(t, err, at)
			assert.Regexp(t, "damaged or incomplete|not a saved session", err.Error(), at)
		}
	}
	assert.Zero(t, model.Stats().CacheBytes)
	_, err := model.LoadSession(path + ".absent")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestASessionOnTwoDevicesIsSavedForThatSplit(t *testing.T) {
	path, tokens := testmodel.GGUF(t, "qwen35", dtype.Q80), modeltest.Tokens(80, 1)
	open := func(layers int) (*jacquard.Model, *jacquard.Session) {
		return modeltest.Open(t, path, jacquard.WithPlugins(fake(fakegpu.Hopper())), jacquard.WithDevice("fake"), jacquard.WithGPULayers(layers))
	}
	model, session := open(1)
	modeltest.Logits(t, session, tokens[:70], 70)
	file := saved(t, session)
	modeltest.RequireSameBits(t, modeltest.Logits(t, session, tokens, 70), modeltest.Logits(t, lo.Must(model.LoadSession(file)), tokens, 70))

	other, _ := open(2)
	_, err := other.LoadSession(file)
	assert.ErrorIs(t, err, jacquard.ErrForeignSession)
}

func TestASaveThatCannotBeMadeLosesNothing(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	model, session := modeltest.Open(t, path)
	assert.ErrorContains(t, session.Save(path), "is not replaced")
	file := saved(t, session)
	before := lo.Must(os.ReadFile(file))

	require.NoError(t, session.Close())
	assert.ErrorIs(t, session.Save(file), jacquard.ErrClosed)
	assert.True(t, bytes.Equal(before, lo.Must(os.ReadFile(file))))
	require.NoError(t, model.Close())
	_, err := model.LoadSession(file)
	assert.ErrorIs(t, err, jacquard.ErrClosed)
}

// The pages are only numbers, so the input replaces the start and the end of a real file, under a right checksum.
func FuzzLoadSession(f *testing.F) {
	model, session := modeltest.Open(f, testmodel.GGUF(f, "qwen35", dtype.Q80), jacquard.WithThreads(1))
	tokens := modeltest.Tokens(9, 1)
	modeltest.Logits(f, session, tokens[:8], 8)
	path := saved(f, session)
	whole := lo.Must(os.ReadFile(path))
	body := whole[:len(whole)-4]
	f.Add(body[:400], body[len(body)-32:])
	f.Add([]byte{}, bytes.Repeat([]byte{1, 0, 0, 0}, 8))
	f.Add([]byte{}, bytes.Repeat([]byte{255}, 28))
	f.Fuzz(func(t *testing.T, start, end []byte) {
		contents := slices.Clone(body)
		copy(contents, start)
		copy(contents[max(0, len(contents)-len(end)):], end)
		require.NoError(t, os.WriteFile(path, binary.LittleEndian.AppendUint32(contents, crc32.ChecksumIEEE(contents)), 0o600))
		loaded, err := model.LoadSession(path)
		if err != nil {
			return
		}
		assert.NoError(t, loaded.Evaluate(t.Context(), tokens, len(tokens), nil))
		assert.NoError(t, loaded.Close())
	})
}
