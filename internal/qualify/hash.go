package qualify

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/jacquard/jacquard/internal/modelfile/gguf"
)

// hashModel is the SHA-256 of a model's weight files, joined in the order of their
// names. For a lone file it is what sha256sum prints.
func hashModel(ctx context.Context, path string) (string, error) {
	files, err := weightFiles(path)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return "", err
		}
		for err == nil {
			if _, err = io.CopyN(hash, file, 64<<20); err == nil {
				err = ctx.Err()
			}
		}
		if closing := file.Close(); !errors.Is(err, io.EOF) || closing != nil {
			return "", errors.Join(err, closing)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func weightFiles(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	dir, named := path, ""
	if !info.IsDir() {
		dir, named = filepath.Dir(path), filepath.Base(path)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	byKind := map[string][]string{}
	for _, entry := range entries {
		kind := strings.ToLower(filepath.Ext(entry.Name()))
		if gguf.FirstPart(entry.Name()) == gguf.FirstPart(named) && kind != ".json" && kind != ".safetensors" {
			kind = "named"
		}
		byKind[kind] = append(byKind[kind], filepath.Join(dir, entry.Name()))
	}
	for _, kind := range []string{"named", ".safetensors", ".gguf"} {
		if len(byKind[kind]) > 0 {
			return byKind[kind], nil
		}
	}
	return []string{path}, nil
}
