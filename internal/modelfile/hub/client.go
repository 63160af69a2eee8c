package hub

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
)

const (
	maxAttempts  = 5
	maxRedirects = 10
)

// objectID matches a git SHA-1 or a SHA-256. Both become names in the cache.
var objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// client speaks to the hub about one repository.
type client struct {
	settings
	repo      string
	transport *http.Transport
	warn      func(message string)
	// resumeAt is when the hub takes requests again, and toldUntil the end of the wait that the user knows of.
	resumeAt, toldUntil atomic.Pointer[time.Time]
}

func newClient(s settings, repo string, warn func(string)) *client {
	// Sizes, ranges and checksums all describe the bytes as stored.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, MaxIdleConnsPerHost: atOnce}
	return &client{settings: s, repo: repo, transport: transport, warn: warn}
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// RoundTrip adds the token hop by hop, and only for the endpoint itself. Left to
// net/http, it would follow redirects to subdomains and to other ports.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", "jacquard")
	req.Header.Set("Accept-Encoding", "identity")
	if c.token != "" && c.isEndpoint(req.URL) {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.transport.RoundTrip(req)
	if err == nil {
		c.noteQuota(resp, req)
	}
	return resp, err
}

func (c *client) isEndpoint(u *url.URL) bool {
	return u.Scheme == c.endpoint.Scheme && strings.EqualFold(u.Host, c.endpoint.Host)
}

// redirect stops a HEAD at the answer that carries a file's checksum, which the
// storage that it leads to does not know.
func redirect(req *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects || req.Method == http.MethodHead && req.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	return nil
}

// filePath is where the hub serves a file, escaped for request.
func (c *client) filePath(commit, name string) string {
	return (&url.URL{Path: c.repo + "/resolve/" + commit + "/" + name}).EscapedPath()
}

// request sends one request, for a range of bytes unless that is empty, and hands the
// answer to use. It gives up on a connection that has been silent for too long.
func (c *client) request(ctx context.Context, method, path, bytes string, use func(*http.Response) error) error {
	if strings.ContainsFunc(c.token, unicode.IsControl) {
		return &refusalError{"the token has a line break or a control character in it; check HF_TOKEN or the saved token"}
	}
	if err := c.awaitQuota(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stall, func() {
		cancel(fmt.Errorf("no data for %v (HF_HUB_DOWNLOAD_TIMEOUT sets the wait)", c.stall))
	})
	defer watchdog.Stop()

	target := *c.endpoint
	target.RawPath = strings.TrimRight(target.EscapedPath(), "/") + "/" + path
	target.Path, _ = url.PathUnescape(target.RawPath) // both parts were escaped by net/url
	req, err := http.NewRequestWithContext(ctx, method, target.String(), http.NoBody)
	if err != nil {
		return err
	}
	if bytes != "" {
		req.Header.Set("Range", "bytes="+bytes)
	}
	resp, err := (&http.Client{Transport: c, CheckRedirect: redirect}).Do(req)
	if err != nil {
		return c.unreachable(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if err := c.checkStatus(resp); err != nil {
		return err
	}
	resp.Body = &watchedBody{ReadCloser: resp.Body, client: c, watchdog: watchdog}
	return use(resp)
}

// watchedBody runs the watchdog only while it waits for the network, so that a
// slow disk is not taken for a stall, and marks its errors as the network's.
type watchedBody struct {
	io.ReadCloser
	client   *client
	watchdog *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.client.stall)
	n, err := b.ReadCloser.Read(p)
	b.watchdog.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.client.unreachable(err)
	}
	return n, err
}

// retry repeats attempt, with growing pauses, for as long as that may help.
func (c *client) retry(ctx context.Context, attempt func() error) error {
	for failures := 0; ; failures++ {
		err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		var transient *transientError
		var untrusted *tls.CertificateVerificationError
		if !errors.As(err, &transient) || errors.As(err, &untrusted) {
			return err
		}
		if transient.advanced {
			failures = 0
		}
		if failures+1 == maxAttempts {
			return fmt.Errorf("%w; gave up after %d attempts", err, maxAttempts)
		}
		if pause := c.backoff << failures; transient.wait > pause {
			err = c.obey(ctx, transient.wait, err)
		} else {
			err = c.sleep(ctx, pause)
		}
		if err != nil {
			return err
		}
	}
}

// revision is one version of a repository.
type revision struct {
	commit string
	files  []string
}

// describe asks what a branch, a tag or a commit holds. If quick, it asks once, and briefly.
func (c *client) describe(ctx context.Context, name string, quick bool) (revision, error) {
	var rev revision
	ask := func(ctx context.Context) error {
		return c.request(ctx, http.MethodGet, "api/models/"+c.repo+"/revision/"+url.PathEscape(name), "", func(resp *http.Response) error {
			body, err := io.ReadAll(io.LimitReader(resp.Body, maxJSON))
			if err != nil {
				return err
			}
			if rev, err = parseRevision(body); err != nil {
				return &refusalError{fmt.Sprintf("%s does not answer as a hub does (%v); check HF_ENDPOINT and any proxy", c.endpoint.Host, err)}
			}
			return nil
		})
	}
	var err error
	if quick {
		brief, cancel := context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		err = ask(brief)
	} else {
		err = c.retry(ctx, func() error { return ask(ctx) })
	}
	return rev, err
}

func parseRevision(body []byte) (revision, error) {
	var info struct {
		Commit   string `json:"sha"`
		Siblings []struct {
			Name string `json:"rfilename"`
		} `json:"siblings"`
	}
	if err := json.Unmarshal(body, &info); err != nil {
		return revision{}, err
	}
	if !objectID.MatchString(info.Commit) {
		return revision{}, fmt.Errorf("%.80q is not a commit", info.Commit)
	}
	rev := revision{commit: info.Commit}
	for _, file := range info.Siblings {
		rev.files = append(rev.files, file.Name)
	}
	return rev, nil
}

// stat asks for a file's checksum and size.
func (c *client) stat(ctx context.Context, path string) (object, error) {
	var obj object
	read := func(resp *http.Response) error {
		etag, size := resp.Header.Get("X-Linked-Etag"), resp.Header.Get("X-Linked-Size")
		if etag == "" {
			etag = resp.Header.Get("Etag")
		}
		obj.hash, obj.size = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`), resp.ContentLength
		var err error
		if size != "" {
			obj.size, err = strconv.ParseInt(size, 10, 64)
		}
		if err != nil || obj.size < 0 || !objectID.MatchString(obj.hash) {
			return fmt.Errorf("%s gave no checksum and size to check it by; check HF_ENDPOINT and any proxy", c.endpoint.Host)
		}
		return nil
	}
	err := c.retry(ctx, func() error { return c.request(ctx, http.MethodHead, path, "", read) })
	return obj, err
}
