package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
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
	options      Options
	// free is the disk's room, if it is not 0.
	free int64

	mu     sync.Mutex
	commit string
	files  map[string]string
	// others has the revisions beside main.
	others map[string]version
	// waits are those of a second or more, which take no time here.
	waits    []time.Duration
	warnings []string
	// intercept, if set, may answer a request to either server. It reports whether it did.
	intercept func(w http.ResponseWriter, r *http.Request) bool
	requests  []*http.Request
}

type version struct {
	commit string
	files  map[string]string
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
	commit, files, intercept, asked := h.commit, h.files, h.intercept, "main"
	for name, v := range h.others {
		if strings.HasSuffix(r.URL.EscapedPath(), "/revision/"+url.PathEscape(name)) || strings.Contains(r.URL.Path+r.URL.RawQuery, v.commit) {
			commit, files, asked = v.commit, v.files, name
		}
	}
	h.mu.Unlock()
	if intercept != nil && intercept(w, r) {
		return
	}
	if revision, ok := strings.CutPrefix(r.URL.EscapedPath(), "/api/models/o/r/revision/"); ok {
		if revision != url.PathEscape(asked) && revision != commit {
			w.Header().Set("X-Error-Code", "RevisionNotFound")
			http.NotFound(w, r)
			return
		}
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
		http.Redirect(w, r, h.storage.URL+"/storage"+escaped+"?signature=secret&of="+commit, http.StatusFound)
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
	r, err := parseRef(ref, h.env)
	if err != nil {
		return "", err
	}
	s, err := readSettings(h.env)
	if err != nil {
		return "", err
	}
	s.backoff, s.stall = 0, h.stall
	s.sleep = func(_ context.Context, wait time.Duration) error {
		if wait >= time.Second {
			h.change(func() { h.waits = append(h.waits, wait.Round(time.Second)) })
		}
		return nil
	}
	if h.free > 0 {
		s.freeSpace = func(string) (int64, bool) { return h.free, true }
	}
	o := h.options
	o.Verify, o.Warn = h.verify, func(message string) { h.change(func() { h.warnings = append(h.warnings, message) }) }
	return fetch(h.t.Context(), r, s, o)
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
