// Package hub fetches models named hf:OWNER/REPO[/FILE] from the Hugging Face
// hub, into the cache that huggingface_hub and its users share.
package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jacquard/jacquard/internal/sys/environ"
)

// refreshTimeout is how long a model that is already cached waits to hear of a
// newer version.
const refreshTimeout = 2 * time.Second

var errOffline = errors.New("HF_HUB_OFFLINE is set; unset it to download the model")

// Options configures Fetch.
type Options struct {
	// Env supplies the HF_* variables and the home folder.
	Env environ.Snapshot
	// Progress, if set, is called as each file that is not yet cached arrives, on
	// the goroutine that called Fetch. A resumed file starts above zero.
	Progress func(file string, done, total int64)
	// Verify has cached files read and compared with their checksums, and fetched again if they differ.
	Verify bool
	// Checking, if set, is called like Progress as a cached file is read.
	Checking func(file string, done, total int64)
}

// Fetch brings the newest version of a model into the cache and returns its
// path: a GGUF file (the first, if it is split), or a folder of safetensors with
// its configuration and tokenizer. A cached model is used as it is when the hub
// is out of reach or HF_HUB_OFFLINE is set.
func Fetch(ctx context.Context, ref string, o Options) (path string, err error) {
	r, err := parseRef(ref)
	if err != nil {
		return "", err
	}
	s, err := readSettings(o.Env)
	if err == nil {
		path, err = fetch(ctx, r, s, o)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", ref, err)
	}
	return path, nil
}

// Cached returns what Fetch would return offline. It writes nothing.
func Cached(ref string, env environ.Snapshot) (path string, ok bool) {
	r, err := parseRef(ref)
	if err != nil {
		return "", false
	}
	root, err := cacheRoot(env)
	if err != nil {
		return "", false
	}
	found, ok := newCache(root, r.repo).find(r.file)
	return found.path, ok
}

// Files lists what Fetch may read for a model: all that the cache holds of its repository, and the saved token.
func Files(ref string, env environ.Snapshot) []string {
	paths := []string{tokenPath(env)}
	r, refErr := parseRef(ref)
	root, rootErr := cacheRoot(env)
	if refErr != nil || rootErr != nil {
		return paths // Fetch reports either
	}
	dir := newCache(root, r.repo).dir
	for _, name := range listFiles(dir) {
		paths = append(paths, filepath.Join(dir, filepath.FromSlash(name)))
	}
	return paths
}

// Repositories lists those of which the cache has something, as hf:OWNER/REPO.
func Repositories(env environ.Snapshot) (refs []string) {
	root, _ := cacheRoot(env) // a cache that is not there has none
	folders, _ := os.ReadDir(root)
	for _, folder := range folders {
		if repo, ok := strings.CutPrefix(folder.Name(), "models--"); ok {
			refs = append(refs, "hf:"+strings.Replace(repo, "--", "/", 1))
		}
	}
	return refs
}

func fetch(ctx context.Context, r reference, s settings, o Options) (string, error) {
	quiet := func(string, int64, int64) {}
	if o.Progress == nil {
		o.Progress = quiet
	}
	if o.Checking == nil {
		o.Checking = quiet
	}
	store := newCache(s.cache, r.repo)
	cached, isCached := store.find(r.file)
	// useCached is for when the hub cannot be asked, for the reason given.
	useCached := func(reason error) (string, error) {
		if !o.Verify {
			return cached.path, nil
		}
		err := store.verify(ctx, cached, o.Checking)
		if errors.Is(err, errDamaged) {
			err = fmt.Errorf("%w, and cannot be fetched again: %w", err, reason)
		}
		if err != nil {
			return "", err
		}
		return cached.path, nil
	}
	if s.offline {
		if !isCached {
			return "", fmt.Errorf("not in the cache at %s, and %w", s.cache, errOffline)
		}
		return useCached(errOffline)
	}
	remote := newClient(s, r.repo)
	defer remote.close()

	path, err := update(ctx, remote, store, r.file, isCached, o)
	var down *transientError
	var refused *refusalError
	if isCached && ctx.Err() == nil && !errors.Is(err, errDamaged) && (errors.As(err, &down) || errors.As(err, &refused)) {
		return useCached(err)
	}
	return path, err
}

// update makes the cache hold the hub's newest version of a model.
func update(ctx context.Context, remote *client, store cache, file string, quick bool, o Options) (string, error) {
	rev, err := remote.newest(ctx, quick)
	if err != nil {
		return "", err
	}
	snapshot := store.snapshot(rev.commit)
	entry, err := gather(rev.files, file, func(name string) (string, error) {
		if err := checkName(name); err != nil {
			return "", err
		}
		local := filepath.Join(snapshot, filepath.FromSlash(name))
		if isFile(local) && !o.Verify {
			return local, nil
		}
		d := download{remote: remote, store: store, commit: rev.commit, name: name, progress: o.Progress, checking: o.Checking}
		switch err := d.run(ctx, local); {
		case err == nil:
			return local, nil
		case d.damaged != nil:
			return "", fmt.Errorf("%s: %w, and fetching it again failed: %w", name, errDamaged, err)
		default:
			return "", fmt.Errorf("downloading %s: %w", name, err)
		}
	})
	if err != nil {
		return "", err
	}
	if err := store.setMain(rev.commit); err != nil {
		return "", err
	}
	return filepath.Join(snapshot, filepath.FromSlash(entry)), nil
}
