// Package lfs recognises the stand-ins that a clone without Git LFS has for its large files.
package lfs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
)

// ErrPointer says that a file is such a stand-in.
var ErrPointer = errors.New("this is a Git LFS pointer, not the model itself; run `git lfs pull` in its repository")

// IsPointer reports whether a file that starts with data is a stand-in.
func IsPointer(data []byte) bool { return bytes.HasPrefix(data, []byte("version https://git-lfs.")) }

// ReadText returns a text file of a model's folder, less any byte order mark. It refuses a stand-in, and more than limit bytes.
func ReadText(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB; fetch it again", path, limit>>20)
	}
	text, err := os.ReadFile(path)
	if IsPointer(text) {
		return nil, fmt.Errorf("%s: %w", path, ErrPointer)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}
