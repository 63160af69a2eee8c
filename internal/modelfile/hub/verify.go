package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/jacquard/jacquard/internal/sys/atomicfile"
)

var errDamaged = errors.New("the cached copy is damaged")

// object is what the hub states about a file's contents.
type object struct {
	hash string // SHA-256 for a file in LFS, else git's SHA-1
	size int64
}

func (o object) newHash() hash.Hash {
	if len(o.hash) == 2*sha256.Size {
		return sha256.New()
	}
	h := sha1.New()
	fmt.Fprintf(h, "blob %d\x00", o.size)
	return h
}

// check returns errDamaged unless the file at path holds the object.
func (o object) check(ctx context.Context, path string, progress func(done int64)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() != o.size {
		return errDamaged
	}
	sum, buffer := o.newHash(), make([]byte, 1<<20)
	for done := int64(0); ctx.Err() == nil; {
		n, err := file.Read(buffer)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		sum.Write(buffer[:n])
		done += int64(n)
		progress(done)
	}
	if ctx.Err() == nil && hex.EncodeToString(sum.Sum(nil)) != o.hash {
		return errDamaged
	}
	return ctx.Err()
}

// verify checks a model without the hub, since a blob is named by its checksum. A file
// that is no link to a blob has nothing to be checked against.
func (c cache) verify(ctx context.Context, model cachedModel, progress func(file string, done, total int64)) error {
	blobs, _ := os.ReadDir(c.blob("")) // no folder, no blobs
	for _, name := range slices.Sorted(maps.Keys(model.files)) {
		path := model.files[name]
		i := slices.IndexFunc(blobs, func(blob os.DirEntry) bool {
			return objectID.MatchString(blob.Name()) && atomicfile.SameFile(path, c.blob(blob.Name()))
		})
		if i < 0 {
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		want := object{hash: blobs[i].Name(), size: info.Size()}
		err = want.check(ctx, path, func(done int64) { progress(name, done, want.size) })
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
