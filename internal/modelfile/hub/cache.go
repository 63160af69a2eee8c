package hub

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/jacquard/jacquard/internal/sys/atomicfile"
)

// cache is one repository's part of the standard hub cache:
//
//	models--OWNER--REPO/blobs/HASH              a file's contents
//	models--OWNER--REPO/snapshots/COMMIT/NAME   a link to a blob
//	models--OWNER--REPO/refs/main               the newest COMMIT
//	.locks/models--OWNER--REPO/HASH.lock        held while a blob is written
type cache struct{ dir, locks string }

// folderMode leaves it to the umask whether a cache is shared between users.
const folderMode = 0o777

func newCache(root, repo string) cache {
	folder := "models--" + strings.ReplaceAll(repo, "/", "--")
	return cache{dir: filepath.Join(root, folder), locks: filepath.Join(root, ".locks", folder)}
}

func (c cache) blob(hash string) string       { return filepath.Join(c.dir, "blobs", hash) }
func (c cache) snapshot(commit string) string { return filepath.Join(c.dir, "snapshots", commit) }
func (c cache) mainRef() string               { return filepath.Join(c.dir, "refs", "main") }

// main returns the newest commit that was fetched, or "" if there is none.
func (c cache) main() string {
	data, _ := os.ReadFile(c.mainRef())
	return strings.TrimSpace(string(data))
}

// setMain writes only a change, so that a read-only cache that is current works.
func (c cache) setMain(commit string) error {
	if c.main() == commit {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(c.mainRef()), folderMode); err != nil {
		return err
	}
	return atomicfile.Update(c.mainRef(), func([]byte) ([]byte, error) { return []byte(commit), nil })
}

// cachedModel is the path to open, and the paths of the model's files by their names.
type cachedModel struct {
	path  string
	files map[string]string
}

// find returns the model from the first snapshot that holds all of it.
func (c cache) find(file string) (cachedModel, bool) {
	for _, commit := range c.commits() {
		dir, files := c.snapshot(commit), map[string]string{}
		local := func(name string) (string, error) {
			files[name] = filepath.Join(dir, filepath.FromSlash(name))
			return files[name], nil
		}
		if entry, err := gather(listFiles(dir), file, local); err == nil {
			return cachedModel{filepath.Join(dir, filepath.FromSlash(entry)), files}, true
		}
	}
	return cachedModel{}, false
}

// commits lists the snapshots: main, then the others from the newest. An older
// one matters when main has moved on for the sake of a different file.
func (c cache) commits() []string {
	entries, _ := os.ReadDir(c.snapshot("")) // no folder, no snapshots
	var commits []string
	written := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			commits = append(commits, entry.Name())
			written[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(commits, func(a, b string) int { return written[b].Compare(written[a]) })
	if i := slices.Index(commits, c.main()); i > 0 {
		commits = slices.Concat(commits[i:i+1], commits[:i], commits[i+1:])
	}
	return commits
}

// listFiles names the files under dir that can be reached, through links too.
func listFiles(dir string) []string {
	var names []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		if isFile(filepath.Join(dir, filepath.FromSlash(name))) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// lock waits until no other process, of ours or huggingface_hub's, is writing a blob.
func (c cache) lock(ctx context.Context, hash string) (*flock.Flock, error) {
	for _, dir := range []string{c.locks, c.blob("")} {
		if err := os.MkdirAll(dir, folderMode); err != nil {
			return nil, fmt.Errorf("%w; set HF_HOME to a folder that can be written", err)
		}
	}
	lock := flock.New(filepath.Join(c.locks, hash+".lock"), flock.SetPermissions(0o664))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return lock, nil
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
