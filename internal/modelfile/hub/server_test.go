package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/sys/environ"
)

// fakeHub serves the repository o/r as the hub does: small files itself, and
// weights by a redirect to a second server.
type fakeHub struct {
	t            *testing.T
	hub, storage *httptest.Server
	env          environ.Snapshot
	stall        time.Duration
	verify       bool

	mu     sync.Mutex
	commit string
	files  map[string]string
	// intercept, if set, may answer a request to either server. It reports whether it did.
	intercept func(w http.ResponseWriter, r *http.Request) bool
	requests  []*http.Request
}

func newFakeHub(t *testing.T, files map[string]string) *fakeHub {
	t.Helper()
	h := &fakeHub{t: t, commit: strings.Repeat("a", 40), files: files, stall: time.Minute}
	h.hub, h.storage = httptest.NewServer(h), httptest.NewServer(h)
	t.Cleanup(h.hub.Close)
	t.Cleanup(h.storage.Close)
	h.env.Vars = map[string]string{"HF_ENDPOINT": h.hub.URL + "/", "HF_HOME": t.TempDir()}
	return h
}

func isStorage(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/storage/") }

func (h *fakeHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	h.requests = append(h.requests, r)
	commit, files, intercept := h.commit, h.files, h.intercept
	h.mu.Unlock()
	if intercept != nil && intercept(w, r) {
		return
	}
	if r.URL.Path == "/api/models/o/r/revision/main" {
		var siblings []map[string]string
		for name := range files {
			siblings = append(siblings, map[string]string{"rfilename": name})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": commit, "siblings": siblings})
		return
	}
	name := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/storage/"), "/o/r/resolve/"+commit+"/")
	content, ok := files[name]
	switch {
	case !ok:
		http.NotFound(w, r)
		return
	case isStorage(r):
		w.Header().Set("Etag", `"the storage's own"`)
	case strings.HasSuffix(name, ".json"):
		w.Header().Set("Etag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
	default:
		w.Header().Set("X-Linked-Etag", `"`+lfsHash(content)+`"`)
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
		escaped := strings.TrimPrefix(r.URL.EscapedPath(), "/o/r/resolve/"+commit)
		http.Redirect(w, r, h.storage.URL+"/storage"+escaped+"?signature=secret", http.StatusFound)
		return
	}
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func lfsHash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// change alters the fake while its servers are running.
func (h *fakeHub) change(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *fakeHub) answer(f func(http.ResponseWriter, *http.Request) bool) {
	h.change(func() { h.intercept = f })
}

// seen returns the requests since it was last called.
func (h *fakeHub) seen() (requests []*http.Request) {
	h.change(func() { requests, h.requests = h.requests, nil })
	return requests
}

// ranges returns the Range of each request to the storage since seen was last called.
func (h *fakeHub) ranges() []string {
	var ranges []string
	for _, r := range slices.DeleteFunc(h.seen(), func(r *http.Request) bool { return !isStorage(r) }) {
		ranges = append(ranges, r.Header.Get("Range"))
	}
	return ranges
}

// fetch is Fetch without the pauses between attempts.
func (h *fakeHub) fetch(ref string) (string, error) {
	r, err := parseRef(ref)
	if err != nil {
		return "", err
	}
	s, err := readSettings(h.env)
	if err != nil {
		return "", err
	}
	s.backoff, s.stall = 0, h.stall
	return fetch(h.t.Context(), r, s, Options{Verify: h.verify})
}

// expect fetches a GGUF and checks what it holds.
func (h *fakeHub) expect(ref, content string) string {
	h.t.Helper()
	path, err := h.fetch(ref)
	require.NoError(h.t, err)
	require.Equal(h.t, content, readFile(h.t, path))
	return path
}

func (h *fakeHub) repoDir() string {
	return filepath.Join(h.env.Vars["HF_HOME"], "hub", "models--o--r")
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}
