package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
)

// An outline is a model whose files of weights end soon after their headers. It lies outside the cache,
// which a refused model so leaves as it was, and a download goes on from its bytes.

// firstBytes holds the header of most shards. That of a GGUF with a vocabulary takes a few rounds, each four times as long.
const firstBytes = 64 << 10

func isWeights(name string) bool {
	return isGGUF(name) || strings.EqualFold(path.Ext(name), ".safetensors")
}

// inspect makes the outline, and hands its path to use. A folder's config.json is looked at before the rest comes.
func (t *transfer) inspect(ctx context.Context, use func(path string) error) error {
	judged := func(err error) error {
		if err == nil || ctx.Err() != nil {
			return err
		}
		return &UnfitError{t.withoutFolder(err)}
	}
	if slices.Contains(t.names, path.Join(t.entry, configFile)) && t.VetConfig != nil {
		config, err := t.sample(ctx, path.Join(t.entry, configFile))
		if err != nil {
			return err
		}
		if err := judged(t.VetConfig(config)); err != nil {
			return err
		}
	}
	err := t.eachFile(t.names, func(name string) error {
		_, err := t.sample(ctx, name)
		return err
	})
	if err != nil {
		return err
	}
	return judged(use(filepath.Join(t.outline, filepath.FromSlash(t.entry))))
}

// withoutFolder words an error with the repository's names, since the outline's path says nothing to the user.
func (t *transfer) withoutFolder(err error) error {
	if err == nil || t.outline == "" || !strings.Contains(err.Error(), t.outline) {
		return err
	}
	short := strings.NewReplacer(t.outline+string(filepath.Separator), "", t.outline+": ", "", t.outline, "the repository")
	return rewordedError{err, printable.Line(short.Replace(err.Error()))}
}

// sample puts a file into the outline, and returns its path there.
func (t *transfer) sample(ctx context.Context, name string) (string, error) {
	target, done, err := t.placeFor(name)
	if done || err != nil {
		return target, err
	}
	size, read, err := t.source(ctx, name)
	if err != nil {
		return "", err
	}
	want, isCut := int64(firstBytes), safetensors.HeaderIsCut
	switch {
	case isGGUF(name):
		isCut = gguf.HeaderIsCut
	case !isWeights(name):
		want, isCut = maxJSON, func(data []byte) bool { return len(data) < 4*maxJSON }
	}
	var data []byte
	for more := true; more && int64(len(data)) < size; more, want = isCut(data), 4*want {
		part := make([]byte, min(want, size)-int64(len(data)))
		if err := read(part, int64(len(data))); err != nil {
			return "", failed(name, err)
		}
		data = append(data, part...)
	}
	if err := os.WriteFile(target, data, 0o600); err != nil {
		return "", err
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.sampled[name] = true
	return target, nil
}

func (t *transfer) placeFor(name string) (target string, done bool, err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.outline == "" {
		if t.outline, err = os.MkdirTemp("", "jacquard-outline"); err != nil {
			return "", false, err
		}
		// Messages name a folder by its true path.
		if resolved, err := filepath.EvalSymlinks(t.outline); err == nil {
			t.outline = resolved
		}
	}
	target = filepath.Join(t.outline, filepath.FromSlash(name))
	return target, t.sampled[name], os.MkdirAll(filepath.Dir(target), 0o700)
}

// source reads a file from the snapshot if it is there and taken on trust, and else from the hub.
func (t *transfer) source(ctx context.Context, name string) (size int64, read func(part []byte, at int64) error, err error) {
	if local := t.local(name); isFile(local) && !t.Verify {
		return sizeOf(local), func(part []byte, at int64) error {
			file, err := os.Open(local)
			if err != nil {
				return err
			}
			_, err = file.ReadAt(part, at)
			return errors.Join(err, file.Close())
		}, nil
	}
	err = t.stat(ctx, name)
	obj, _ := t.object(name)
	return obj.size, func(part []byte, at int64) error {
		return t.remote.readAt(ctx, t.remote.filePath(t.commit, name), part, at)
	}, err
}

// readAt fills part from a file. If the server sends the whole, it hangs up once it has enough.
func (c *client) readAt(ctx context.Context, file string, part []byte, at int64) error {
	return c.retry(ctx, func() error {
		return c.request(ctx, http.MethodGet, file, fmt.Sprintf("%d-%d", at, at+int64(len(part))-1), func(resp *http.Response) (err error) {
			if resp.StatusCode != http.StatusPartialContent {
				_, err = io.CopyN(io.Discard, resp.Body, at)
			} else if !startsAt(resp, at) {
				return c.unreachable(errWrongPart)
			}
			if err == nil {
				_, err = io.ReadFull(resp.Body, part)
			}
			if _, marked := errors.AsType[*transientError](err); err != nil && !marked {
				return c.unreachable(io.ErrUnexpectedEOF)
			}
			return err
		})
	})
}
