package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
)

type file struct {
	// name has slashes.
	name    string
	data    []byte
	program bool
}

func (f file) mode() fs.FileMode { return lo.Ternary[fs.FileMode](f.program, 0o755, 0o644) }

// modified is the time of every file, so that an archive depends only on what is in it.
func modified() time.Time { return time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC) }

// pack makes an archive that unpacks to one folder.
func pack(folder string, zipped bool, files []file) (file, error) {
	files = lo.Map(files, func(f file, _ int) file { return file{folder + "/" + f.name, f.data, f.program} })
	slices.SortFunc(files, func(a, b file) int { return strings.Compare(a.name, b.name) })
	var out bytes.Buffer
	err := lo.Ternary(zipped, writeZip, writeTar)(&out, files)
	return file{name: folder + lo.Ternary(zipped, ".zip", ".tar.gz"), data: out.Bytes()}, err
}

func writeTar(out io.Writer, files []file) error {
	compressed := gzip.NewWriter(out)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		err := archive.WriteHeader(&tar.Header{Name: f.name, Size: int64(len(f.data)), Mode: int64(f.mode()), ModTime: modified()})
		if err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(out io.Writer, files []file) error {
	archive := zip.NewWriter(out)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: modified()}
		header.SetMode(f.mode())
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
