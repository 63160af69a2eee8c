package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (h *fakeHub) partial() string {
	return filepath.Join(h.repoDir(), "blobs", lfsHash(weights)+".incomplete")
}

// trickle makes the storage send one byte of each answer, and then call end.
func (h *fakeHub) trickle(end func(*http.Request)) {
	h.answer(func(w http.ResponseWriter, r *http.Request) bool {
		if !isStorage(r) {
			return false
		}
		from := 0
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-9/10", from))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = io.WriteString(w, weights[from:from+1])
		_ = http.NewResponseController(w).Flush()
		end(r)
		return true
	})
}

func TestResume(t *testing.T) {
	for left, ranges := range map[string][]string{
		"0123":        {"bytes=4-"},
		weights:       nil,
		"XXXX":        {"bytes=4-", ""},
		weights + "X": {""},
	} {
		h := oneGGUF(t)
		writeFile(t, h.partial(), left)
		h.expect("hf:o/r", weights)
		assert.Equal(t, ranges, h.ranges(), left)
		assert.NoFileExists(t, h.partial())
	}
}

func TestServerMishandlesRange(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusPartialContent} {
		h := oneGGUF(t)
		writeFile(t, h.partial(), "0123")
		h.answer(func(w http.ResponseWriter, r *http.Request) bool {
			if isStorage(r) {
				w.Header().Set("Content-Range", "bytes 0-9/10")
				w.WriteHeader(status)
				_, _ = io.WriteString(w, weights+"and more than it said")
			}
			return isStorage(r)
		})
		h.expect("hf:o/r", weights)
	}
}

func TestKeepsGoingWhileItAdvances(t *testing.T) {
	h := oneGGUF(t)
	h.trickle(func(*http.Request) { panic(http.ErrAbortHandler) })
	h.expect("hf:o/r", weights)
	assert.Len(t, h.ranges(), len(weights))
}

func TestStalledConnection(t *testing.T) {
	h := oneGGUF(t)
	h.stall = 300 * time.Millisecond
	h.trickle(func(r *http.Request) {
		h.answer(nil)
		<-r.Context().Done()
	})
	h.expect("hf:o/r", weights)
	assert.Contains(t, h.ranges(), "bytes=1-")

	h = oneGGUF(t)
	h.stall = 20 * time.Millisecond
	h.answer(func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true })
	_, err := h.fetch("hf:o/r")
	assert.ErrorContains(t, err, "no data for 20ms")
}

func TestRetries(t *testing.T) {
	h := oneGGUF(t)
	var count atomic.Int32
	h.answer(func(w http.ResponseWriter, _ *http.Request) bool {
		busy := count.Add(1)%3 == 1
		if busy {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return busy
	})
	h.expect("hf:o/r", weights)

	h = oneGGUF(t)
	h.answer(func(_ http.ResponseWriter, r *http.Request) bool {
		if isStorage(r) {
			panic(http.ErrAbortHandler)
		}
		return false
	})
	_, err := h.fetch("hf:o/r")
	require.ErrorContains(t, err, "gave up after 5 attempts")
	assert.NotContains(t, err.Error(), "secret")
}

func TestWrongChecksum(t *testing.T) {
	for _, name := range []string{"config.json", weightsFile} { // git's SHA-1, and SHA-256
		h := newFakeHub(t, map[string]string{"config.json": "{ }", "tokenizer.json": "{}", weightsFile: "abc"})
		h.answer(func(w http.ResponseWriter, r *http.Request) bool {
			spoil := r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, name)
			if spoil {
				_, _ = io.WriteString(w, "bad")
			}
			return spoil
		})
		_, err := h.fetch("hf:o/r")
		require.ErrorIs(t, err, errChecksum)
		for _, file := range listFiles(h.repoDir()) {
			assert.NotEqual(t, "bad", readFile(t, filepath.Join(h.repoDir(), file)))
		}
		_, ok := Cached("hf:o/r", h.env)
		assert.False(t, ok)
	}
}

func TestCancellingKeepsWhatArrived(t *testing.T) {
	h := oneGGUF(t)
	h.trickle(func(r *http.Request) { <-r.Context().Done() })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Fetch(ctx, "hf:o/r", Options{Env: h.env, Progress: func(_ string, done, _ int64) {
		if done > 0 {
			cancel()
		}
	}})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, "0", readFile(t, h.partial()))
}

// Each Fetch opens the lock file itself, so they exclude each other as processes do.
func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	h := oneGGUF(t)
	var group sync.WaitGroup
	for range 6 {
		group.Go(func() {
			_, err := h.fetch("hf:o/r")
			assert.NoError(t, err)
		})
	}
	group.Wait()
	h.expect("hf:o/r", weights)
	assert.Len(t, h.ranges(), 1)
}
