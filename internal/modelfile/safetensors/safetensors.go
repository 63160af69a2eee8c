// Package safetensors reads the tensors of a Hugging Face folder.
package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/modelfile/lfs"
	"github.com/jacquard/jacquard/internal/modelfile/zeros"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// File is an open safetensors file, or all the shards of an index.
type File struct {
	// Weights are sorted by name. Their shapes are in GGUF's order, which is the
	// reverse of the file's; the data is the same in both.
	Weights []*graph.Weight
	// Bytes are the other tensors, sorted too.
	Bytes   []*Bytes
	regions []*mmap.Region
}

// Open maps a .safetensors file, or the shards that a .json index lists, and checks
// their structure. Of the tensor data it reads only the end of each file.
func Open(path string) (*File, error) { return open(path, true) }

// OpenHeader is Open for files whose tensor data may be missing or cut short.
// Asking for rows that are not there is an error.
func OpenHeader(path string) (*File, error) { return open(path, false) }

// Regions lists the mapped files.
func (f *File) Regions() []*mmap.Region { return f.regions }

// Close unmaps the files.
func (f *File) Close() error {
	var errs []error
	for _, region := range f.regions {
		errs = append(errs, region.Close())
	}
	return errors.Join(errs...)
}

func open(path string, needData bool) (*File, error) {
	f := &File{}
	read := f.readShard
	if strings.EqualFold(filepath.Ext(path), ".json") {
		read = f.readShards
	}
	weights, err := read(path, needData)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		if t := weights[name]; t.Weight != nil {
			f.Weights = append(f.Weights, t.Weight)
		} else if t.bytes != nil {
			f.Bytes = append(f.Bytes, t.bytes)
		}
	}
	return f, nil
}

// readShard maps a file until f is closed. It gives an empty tensor for a placeholder.
func (f *File) readShard(path string, needData bool) (map[string]tensor, error) {
	region, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	f.regions = append(f.regions, region)
	weights := map[string]tensor{}
	err = mmap.Guard(func() error {
		tensors, empty, err := parse(region.Bytes(), needData)
		if err != nil {
			return zeros.Explain(region.Bytes(), err)
		}
		for _, name := range empty {
			weights[name] = tensor{}
		}
		var ordered []*graph.Weight
		for _, t := range tensors {
			weights[t.name] = t
			source := mmap.Rows{Region: region, Offset: t.offset, RowBytes: t.rowBytes}
			if t.Weight != nil {
				t.Source = source
				ordered = append(ordered, t.Weight)
				continue
			}
			t.bytes.Source = source
			if w := t.bytes.asHalves(); w != nil {
				ordered = append(ordered, w)
			}
		}
		if !needData {
			return nil
		}
		return zeros.CheckTail(ordered)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return weights, nil
}

// readShards takes each tensor from the shard that the index names for it.
func (f *File) readShards(indexPath string, needData bool) (map[string]tensor, error) {
	index, err := readIndex(indexPath)
	if err != nil {
		return nil, err
	}
	weights := map[string]tensor{}
	for _, shard := range slices.Sorted(maps.Keys(index)) {
		path := filepath.Join(filepath.Dir(indexPath), shard)
		held, err := f.readShard(path, needData)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("the model is incomplete: its shard %s is missing; download it into the same folder", path)
		} else if err != nil {
			return nil, err
		}
		for _, name := range index[shard] {
			w, found := held[name]
			weights[name] = w
			if !found {
				return nil, fmt.Errorf("%s lacks tensor %.80q, which %s places there; fetch both again from one revision",
					path, name, filepath.Base(indexPath))
			}
		}
	}
	return weights, nil
}

// Shards returns the files that an index lists, in order, as paths from its folder with slashes.
func Shards(indexPath string) ([]string, error) {
	index, err := readIndex(indexPath)
	return slices.Sorted(maps.Keys(index)), err
}

func readIndex(path string) (map[string][]string, error) {
	text, err := lfs.ReadText(path, maxHeaderBytes)
	if err != nil {
		return nil, err
	}
	index, err := parseIndex(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return index, nil
}

// parseIndex returns the names of the tensors in each shard.
func parseIndex(text []byte) (map[string][]string, error) {
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, fmt.Errorf("the index is incomplete or damaged (%w); fetch it again", err)
	}
	if len(index.Shards) == 0 {
		return nil, damaged("its weight_map lists no tensors")
	}
	names := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(index.Shards)) {
		shard := index.Shards[name]
		if !filepath.IsLocal(shard) {
			return nil, damaged("its shard %.80q is not inside the model's folder", shard)
		}
		shard = filepath.ToSlash(filepath.Clean(shard))
		names[shard] = append(names[shard], name)
	}
	return names, nil
}
