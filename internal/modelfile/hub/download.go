package hub

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"strings"
)

var (
	errChecksum  = errors.New("its checksum is not the one that the hub states, so it was discarded; try again")
	errWrongPart = errors.New("it sent the wrong part of the file")
)

// download is one file on its way into the cache.
type download struct {
	remote             *client
	store              cache
	commit, name       string
	progress, checking func(file string, done, total int64)
	// start, if not empty, is the path of the file's first bytes, which an outline took.
	start string

	object
	part *os.File  // becomes the blob once it is whole and checked
	sum  hash.Hash // of the first done bytes, which part holds
	done int64
	// damaged is a cached file that was found not to hold the object.
	damaged os.FileInfo
}

// run makes local hold the file, fetching it unless a blob has its contents.
// A damaged copy stays until its replacement is whole.
func (d *download) run(ctx context.Context, local string) error {
	// A sound file needs no lock, so the cache may be read-only.
	if sound, err := d.isAt(ctx, local); sound || err != nil {
		return err
	}
	lock, err := d.store.lock(ctx, d.hash)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	// Another process may have fetched it while we waited.
	if sound, err := d.isAt(ctx, local); sound || err != nil {
		return err
	}
	sound, err := d.isAt(ctx, d.store.blob(d.hash))
	if err == nil && !sound {
		err = d.writeBlob(ctx)
	}
	if err != nil {
		return err
	}
	return d.store.link(d.hash, local)
}

// isAt reports whether path holds the file. It reads a damaged one only once, under however many names.
func (d *download) isAt(ctx context.Context, path string) (bool, error) {
	info, _ := os.Stat(path)
	if info == nil || !info.Mode().IsRegular() || os.SameFile(info, d.damaged) {
		return false, nil
	}
	err := d.check(ctx, path, func(done int64) { d.checking(d.name, done, d.size) })
	if errors.Is(err, errDamaged) {
		d.damaged = info
		return false, nil
	}
	return err == nil, err
}

// writeBlob leaves what it received for the next run, unless that is known to be bad.
func (d *download) writeBlob(ctx context.Context) (err error) {
	blob := d.store.blob(d.hash)
	partial := blob + partialSuffix
	if d.part, err = os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return err
	}
	err = errors.Join(d.fill(ctx), d.part.Close())
	switch {
	case err == nil:
		return os.Rename(partial, blob)
	case errors.Is(err, errChecksum):
		return errors.Join(err, os.Remove(partial))
	}
	return err
}

func (d *download) fill(ctx context.Context) (err error) {
	d.sum = d.newHash()
	if d.done, err = io.Copy(d.sum, d.part); err != nil {
		return err
	}
	if start, _ := os.ReadFile(d.start); int64(len(start)) > d.done { // without it, they are fetched
		if _, err := d.Write(start[d.done:]); err != nil {
			return err
		}
	}
	resumed := d.done > 0
	err = d.receiveRest(ctx)
	if resumed && errors.Is(err, errChecksum) {
		// The fault may lie in what an earlier run left.
		if err = d.restart(); err == nil {
			err = d.receiveRest(ctx)
		}
	}
	if err != nil {
		return err
	}
	return d.part.Sync()
}

func (d *download) restart() error {
	d.sum, d.done = d.newHash(), 0
	if _, err := d.part.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return d.part.Truncate(0)
}

func (d *download) receiveRest(ctx context.Context) error {
	furthest := d.done
	err := d.remote.retry(ctx, func() error {
		if d.done >= d.size {
			return nil
		}
		rest := ""
		if d.done > 0 {
			rest = fmt.Sprint(d.done, "-")
		}
		err := d.remote.request(ctx, http.MethodGet, d.remote.filePath(d.commit, d.name), rest, d.receive)
		var transient *transientError
		if errors.As(err, &transient) && d.done > furthest {
			transient.advanced, furthest = true, d.done
		}
		return err
	})
	if err == nil && hex.EncodeToString(d.sum.Sum(nil)) != d.hash {
		return errChecksum
	}
	return err
}

func (d *download) receive(resp *http.Response) error {
	partial := resp.StatusCode == http.StatusPartialContent
	if !partial || !startsAt(resp, d.done) {
		if err := d.restart(); err != nil {
			return err
		}
		if partial {
			return d.remote.unreachable(errWrongPart)
		}
	}
	d.progress(d.name, d.done, d.size)
	_, err := io.CopyBuffer(d, io.LimitReader(resp.Body, d.size-d.done), make([]byte, 1<<20))
	if err != nil {
		return err
	}
	if d.done < d.size {
		return d.remote.unreachable(io.ErrUnexpectedEOF)
	}
	return nil
}

func startsAt(resp *http.Response, offset int64) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset))
}

// Write stores, hashes and reports the next bytes of the file.
func (d *download) Write(p []byte) (int, error) {
	n, err := d.part.Write(p)
	d.sum.Write(p[:n])
	d.done += int64(n)
	d.progress(d.name, d.done, d.size)
	return n, err
}
