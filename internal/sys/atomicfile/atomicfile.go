// Package atomicfile replaces files whole or not at all.
//
// A writer locks the file, fills a temporary file beside it, flushes that to the
// disk and renames it, so that a full disk, a crash or a second writer never
// leaves a mixture. Readers need no lock.
package atomicfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path, or creates it, with what write produces. If
// write fails, the file is as it was. An existing file keeps its permissions, and
// a symbolic link keeps pointing at it. The folder must exist.
func Write(path string, write func(io.Writer) error) error {
	return locked(path, func(target string) error { return replace(target, 0o666, write) })
}

// WritePrivate is Write, but only its owner may read a new file.
func WritePrivate(path string, write func(io.Writer) error) error {
	return locked(path, func(target string) error { return replace(target, 0o600, write) })
}

// Update replaces the file's contents with edit's result, and lets no other
// writer in between. For a missing file, old is nil. If edit returns what it was
// given, nothing is written.
func Update(path string, edit func(old []byte) ([]byte, error)) error {
	return locked(path, func(target string) error {
		old, err := os.ReadFile(target)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		edited, err := edit(bytes.Clone(old))
		if err != nil || bytes.Equal(edited, old) {
			return err
		}
		return replace(target, 0o666, func(w io.Writer) error {
			_, err := w.Write(edited)
			return err
		})
	})
}

// ErrInput is behind the refusals of CheckNotInput.
var ErrInput = errors.New("writing there would destroy an input")

// CheckNotInput returns an error if path is one of the inputs, by whatever name or link.
func CheckNotInput(path string, inputs ...string) error {
	for _, input := range inputs {
		if SameFile(path, input) {
			return fmt.Errorf("%w: the output %s and the input %s are the same file; name another output", ErrInput, path, input)
		}
	}
	return nil
}

// SameFile reports whether two paths lead to one file that exists.
func SameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// locked runs f on the file that path leads to, with that file's lock held.
func locked(path string, f func(target string) error) error {
	target, err := follow(path)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	unlock, err := lock(beside(target, "lock"))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer unlock()
	return f(target)
}

// follow resolves symbolic links, also one whose target does not exist yet.
func follow(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		// Nothing is cleaned before it is resolved: after a link, ".." leads elsewhere.
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return path, nil
		case err != nil:
			return "", err
		case info.Mode().IsRegular():
			return path, nil
		case info.Mode()&fs.ModeSymlink == 0:
			return "", errors.New("it exists and is not a regular file")
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", errors.New("its symbolic links form a loop")
}

// beside names a hidden companion of target. The name is fixed, so what a killed
// writer left behind is cleared away by the next one.
func beside(target, kind string) string {
	const room = 200 // of the 255 bytes that a name may have
	dir, name := filepath.Split(target)
	if len(name) > room {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return filepath.Join(dir, "."+name+".jacquard-"+kind)
}

func replace(target string, mode fs.FileMode, write func(io.Writer) error) error {
	temporary := beside(target, "tmp")
	if err := os.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", target, err)
	}
	defer func() { // after a success, both are already done
		_ = file.Close()
		_ = os.Remove(temporary)
	}()
	if old, err := os.Stat(target); err == nil {
		keepOwner(file, old)
		if err := file.Chmod(old.Mode().Perm()); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return fmt.Errorf("cannot keep the permissions of %s: %w", target, err)
		}
	}

	buffered := bufio.NewWriterSize(file, 64<<10)
	if err := write(buffered); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", target, err)
	}
	if err := os.Rename(temporary, target); err != nil {
		return err
	}
	syncFolder(filepath.Dir(target))
	return nil
}

// syncFolder makes a rename survive a loss of power, on the systems that allow it.
func syncFolder(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
