package shader

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Archive holds what was built of one source file, by entry name. Its programs
// and targets are much alike, so they are compressed together.
type Archive map[string][]byte

// ArchivePath is where a source file's archive lies, from the same folder.
func ArchivePath(file string) string { return "built/" + file + ".tar.zst" }

// Entry names a program's image.
func (p *Program) Entry(target Target) string { return p.Name + "." + string(target) }

// Hash changes whenever a target's compiler would be given other text or other flags.
func Hash(programs []Program, target Target, flags []string) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q\x00", flags)
	for _, p := range programs {
		fmt.Fprintf(h, "%s\x00%s\x00", p.Entry(target), p.Source(target))
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

// ReadArchive reads a source file's archive.
func ReadArchive(folder fs.FS, file string) (Archive, error) {
	data, err := fs.ReadFile(folder, ArchivePath(file))
	if err != nil {
		return nil, err
	}
	plain, err := zstd.NewReader(bytes.NewReader(data), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	for a, entries := (Archive{}), tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return a, nil
		}
		if err == nil {
			a[header.Name], err = io.ReadAll(entries)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ArchivePath(file), err)
		}
	}
}

// Write gives the same bytes for the same entries.
func (a Archive) Write(w io.Writer) error {
	packed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	entries := tar.NewWriter(packed)
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if err := entries.WriteHeader(&tar.Header{Name: name, Size: int64(len(a[name])), Mode: 0o644}); err != nil {
			return err
		}
		if _, err := entries.Write(a[name]); err != nil {
			return err
		}
	}
	return errors.Join(entries.Close(), packed.Close())
}

// Image returns what a driver loads for a program.
func (a Archive) Image(p *Program, target Target) ([]byte, error) {
	if image := a[p.Entry(target)]; image != nil {
		return image, nil
	}
	if target == Metal && slices.Contains(p.Targets, Metal) {
		return []byte(p.Source(Metal)), nil
	}
	return nil, fmt.Errorf("the kernel %s was not built for %s", p.Name, target)
}
