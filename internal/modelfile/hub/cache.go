package hub

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/sys/atomicfile"
)

// cache is one repository's part of the standard hub cache:
//
//	models--OWNER--REPO/blobs/HASH              a file's contents
//	models--OWNER--REPO/snapshots/COMMIT/NAME   a link to a blob
//	models--OWNER--REPO/refs/REVISION           the COMMIT that a branch or a tag was last seen at
//	.locks/models--OWNER--REPO/HASH.lock        held while a blob is written
type cache struct{ dir, locks string }

// folderMode leaves it to the umask whether a cache is shared between users.
const folderMode = 0o777

const (
	partialSuffix = ".incomplete"
	// usersLock lies among the blobs' locks. Our downloads share it from their first file to their last, and a removal needs it alone.
	usersLock = "jacquard.lock"
)

func newCache(root, repo string) cache {
	folder := "models--" + strings.ReplaceAll(repo, "/", "--")
	return cache{dir: filepath.Join(root, folder), locks: filepath.Join(root, ".locks", folder)}
}

func (c cache) blob(hash string) string       { return filepath.Join(c.dir, "blobs", hash) }
func (c cache) snapshot(commit string) string { return filepath.Join(c.dir, "snapshots", commit) }
func (c cache) ref(revision string) string {
	return filepath.Join(c.dir, "refs", filepath.FromSlash(revision))
}

// refs gives the commit of each branch and tag that was fetched.
func (c cache) refs() map[string]string {
	return lo.SliceToMap(listFiles(c.ref("")), func(revision string) (string, string) {
		data, _ := os.ReadFile(c.ref(revision))
		return revision, strings.TrimSpace(string(data))
	})
}

// setRef writes only a change, so that a read-only cache that is current works.
func (c cache) setRef(revision, commit string) error {
	if revision == commit || c.refs()[revision] == commit {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(c.ref(revision)), folderMode); err != nil {
		return err
	}
	return atomicfile.Update(c.ref(revision), func([]byte) ([]byte, error) { return []byte(commit), nil })
}

// cachedModel is the path to open, and the paths of the model's files by their names.
type cachedModel struct {
	path, commit string
	files        map[string]string
}

// find returns the model from the first snapshot that holds all of it.
func (c cache) find(r reference) (cachedModel, bool) {
	for _, commit := range c.commits(r.revision) {
		local := func(name string) string { return filepath.Join(c.snapshot(commit), filepath.FromSlash(name)) }
		if s, err := choose(listFiles(local("")), r, func(name string) (string, error) { return local(name), nil }); err == nil {
			return cachedModel{local(s.entry), commit, lo.SliceToMap(s.names, func(name string) (string, string) { return name, local(name) })}, true
		}
	}
	return cachedModel{}, false
}

// commits lists the snapshots that may stand for a revision. For main those are its own, and then the ones that
// belong to no other branch or tag: an older one matters when main has moved on for the sake of a different file.
func (c cache) commits(revision string) []string {
	const fewestDigits = 7
	refs, all := c.refs(), c.snapshots()
	own := lo.Filter(all, func(commit string, _ int) bool {
		if named, ok := refs[revision]; ok {
			return commit == named
		}
		return len(revision) >= fewestDigits && strings.HasPrefix(commit, revision)
	})
	switch {
	case revision == mainBranch:
		return append(own, lo.Without(all, lo.Values(refs)...)...)
	case len(own) > 1:
		return nil
	}
	return own
}

// snapshots lists their commits, from the newest.
func (c cache) snapshots() []string {
	entries, _ := os.ReadDir(c.snapshot("")) // no folder, no snapshots
	var commits []string
	written := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !info.Mode().IsRegular() {
			commits = append(commits, entry.Name())
			written[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(commits, func(a, b string) int { return written[b].Compare(written[a]) })
	return commits
}

// listFiles names the files under dir that can be reached, through links too.
func listFiles(dir string) []string {
	return slices.DeleteFunc(namesUnder(dir), func(name string) bool { return !isFile(filepath.Join(dir, filepath.FromSlash(name))) })
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// lock waits until no other process, of ours or huggingface_hub's, is writing a blob.
func (c cache) lock(ctx context.Context, hash string) (*flock.Flock, error) {
	for _, dir := range []string{c.locks, c.blob(""), c.snapshot("")} {
		if err := os.MkdirAll(dir, folderMode); err != nil {
			return nil, fmt.Errorf("%w; set HF_HOME to a folder that can be written", err)
		}
	}
	lock := newLock(filepath.Join(c.locks, hash+".lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return lock, nil
}

func newLock(path string) *flock.Flock { return flock.New(path, flock.SetPermissions(0o664)) }

// use keeps a removal out of the repository until it is released. If it cannot, the blobs' locks will say why.
func (c cache) use(ctx context.Context) (release func()) {
	lock := newLock(filepath.Join(c.locks, usersLock))
	if os.MkdirAll(c.locks, folderMode) == nil {
		_, _ = lock.TryRLockContext(ctx, 50*time.Millisecond)
	}
	return func() { _ = lock.Close() }
}

// link makes a blob appear at local. Where symbolic links are not allowed, as
// on Windows by default, it makes a hard link, and failing that moves the blob.
func (c cache) link(hash, local string) error {
	if err := os.MkdirAll(filepath.Dir(local), folderMode); err != nil {
		return err
	}
	target, err := filepath.Rel(filepath.Dir(local), c.blob(hash))
	if err != nil {
		return err
	}
	if atomicfile.SameFile(local, c.blob(hash)) {
		return nil
	}
	_ = os.Remove(local) // a damaged copy or a link that leads nowhere would force the move, and break the blob's other links
	if os.Symlink(target, local) == nil || os.Link(c.blob(hash), local) == nil {
		return nil
	}
	return os.Rename(c.blob(hash), local)
}
