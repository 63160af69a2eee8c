package gguf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/lfs"
)

// header is what one file says about itself.
type header struct {
	metadata  plugin.Metadata
	tensors   []*tensor
	alignment int
	// dataStart is where the tensors' offsets count from.
	dataStart int
}

// tensor is one entry of the table.
type tensor struct {
	name string
	// id is the type as the file numbers it.
	id     dtype.Type
	shape  []int
	values int
	offset int
	// room is the distance to the next tensor or, for the last, to the end of the file.
	room int
	last bool
}

// parse reads everything before the tensor data.
func parse(data []byte) (*header, error) {
	if err := checkMagic(data); err != nil {
		return nil, err
	}
	c := &cursor{data: data, section: "header"}
	c.take(1, len(magic))
	if v := c.uint32(); c.err == nil {
		c.fail(checkVersion(v))
	}
	tensors, keys := c.uint64(), c.uint64()
	if tensors > maxTensors || keys > maxKeys {
		c.fail(damaged("it claims %d tensors and %d keys, and the limits are %d and %d", tensors, keys, maxTensors, maxKeys))
	}

	h := &header{metadata: c.metadata(keys)}
	h.tensors = c.table(tensors)
	if c.err != nil {
		return nil, c.err
	}
	var err error
	if h.alignment, err = alignmentOf(h.metadata); err != nil {
		return nil, damaged("%v", err)
	}
	h.dataStart = c.at + padding(c.at, h.alignment)
	return h, h.measureRoom(len(data))
}

// HeaderIsCut reports whether more of a file than its start must be read to have its header, or to know it for damaged.
func HeaderIsCut(start []byte) bool {
	_, err := parse(start)
	_, cut := errors.AsType[cutError](err)
	return cut
}

// checkMagic says what a file is instead, for those that people mistake for GGUF.
func checkMagic(data []byte) error {
	start := string(data[:min(len(data), len(magic))])
	if start == magic[:len(start)] {
		return nil
	}
	switch {
	case lfs.IsPointer(data):
		return lfs.ErrPointer
	case slices.Contains([]string{"lmgg", "fmgg", "tjgg", "algg"}, start):
		return errors.New("this is the old GGML format, which GGUF replaced; get a GGUF of the model")
	case len(data) > 8 && data[8] == '{' && data[7] == 0:
		return errors.New("this is a safetensors file, not GGUF; name the Hugging Face folder that holds it and its config.json")
	case start == "PK\x03\x04":
		return errors.New("this is a zip archive or a PyTorch checkpoint, not GGUF; get a GGUF or safetensors version of the model")
	case bytes.HasPrefix(bytes.TrimSpace(data[:min(len(data), 64)]), []byte("<")):
		return errors.New("this is a web page, not GGUF; download the model file itself")
	default:
		return fmt.Errorf("this is not a GGUF file: it starts with %q", start)
	}
}

func checkVersion(v uint32) error {
	switch {
	case v == 2 || v == version:
		return nil
	case bits.ReverseBytes32(v) == version:
		return errors.New("this GGUF file is big-endian, which is not supported; get the usual little-endian one")
	default:
		return fmt.Errorf("GGUF version %d is not supported; this build reads versions 2 and %d", v, version)
	}
}

func (c *cursor) metadata(count uint64) plugin.Metadata {
	c.section = "metadata"
	metadata := plugin.Metadata{}
	for i := uint64(0); i < count && c.err == nil; i++ {
		key := c.string()
		if _, taken := metadata[key]; taken {
			c.fail(damaged("key %.80q appears twice", key))
		}
		metadata[key] = c.value(key)
	}
	return metadata
}

func (c *cursor) table(count uint64) []*tensor {
	c.section = "tensor table"
	var table []*tensor
	for i := uint64(0); i < count && c.err == nil; i++ {
		table = append(table, c.tensor())
	}
	return table
}

func (c *cursor) tensor() *tensor {
	t := &tensor{name: c.string(), values: 1}
	dimensions := c.uint32()
	if dimensions > maxDimensions {
		c.fail(damaged("tensor %.80q has %d dimensions, and the limit is %d", t.name, dimensions, maxDimensions))
		return t
	}
	for range dimensions {
		n := c.uint64()
		if n == 0 || n > uint64(maxValues/t.values) {
			c.fail(damaged("tensor %.80q has the impossible dimension %d", t.name, n))
			return t
		}
		t.shape = append(t.shape, int(n))
		t.values *= int(n)
	}
	if dimensions == 0 {
		t.shape = []int{1}
	}
	t.id = dtype.Type(c.uint32())
	offset := c.uint64()
	if offset > maxValues {
		c.fail(damaged("tensor %.80q has the impossible offset %d", t.name, offset))
	}
	t.offset = int(offset)
	return t
}

func (h *header) measureRoom(fileSize int) error {
	ordered := slices.Clone(h.tensors)
	slices.SortStableFunc(ordered, func(a, b *tensor) int { return cmp.Compare(a.offset, b.offset) })
	for i, t := range ordered {
		if padding(t.offset, h.alignment) != 0 {
			return damaged("tensor %.80q is at offset %d, not a multiple of %d", t.name, t.offset, h.alignment)
		}
		t.last = i == len(ordered)-1
		if t.last {
			t.room = fileSize - h.dataStart - t.offset
		} else {
			t.room = ordered[i+1].offset - t.offset
		}
	}
	return nil
}
