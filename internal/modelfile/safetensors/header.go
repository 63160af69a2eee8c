package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/modelfile/lfs"
)

// A file is the length of its header, the header in JSON, and the tensors' data.
const (
	lengthBytes = 8
	// maxHeaderBytes is the format's own limit.
	maxHeaderBytes = 100_000_000
	maxDimensions  = 8
	maxValues      = 1 << 48
)

var types = map[string]dtype.Type{"F32": dtype.F32, "F16": dtype.F16, "BF16": dtype.BF16, "I32": dtype.I32, "I64": dtype.I64}

// entry is one member of the header.
type entry struct {
	Dtype   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

// tensor is an entry that has been checked. It has a Weight or else bytes, with no Source yet.
type tensor struct {
	*graph.Weight
	bytes *Bytes

	name                   string
	offset, size, rowBytes int
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the file is damaged: %s; fetch it again", fmt.Sprintf(format, args...))
}

func incomplete(has, needs int) error {
	return fmt.Errorf("the file is incomplete: it has %d bytes and needs at least %d; download or copy it again", has, needs)
}

// parse lists a file's tensors in the order of their data, and names the
// placeholders, which have nothing in them.
func parse(data []byte, needData bool) (tensors []tensor, empty []string, err error) {
	text, err := headerText(data)
	if err != nil {
		return nil, nil, err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return nil, nil, damaged("its header is not valid JSON (%v)", err)
	}
	delete(members, "__metadata__")

	dataStart := lengthBytes + len(text)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var e entry
		if err := json.Unmarshal(members[name], &e); err != nil {
			return nil, nil, damaged("the entry of tensor %.80q is malformed (%v)", name, err)
		}
		if slices.Contains(e.Shape, 0) {
			empty = append(empty, name)
			continue
		}
		t, err := e.tensor(name, dataStart)
		if err != nil {
			return nil, nil, err
		}
		tensors = append(tensors, t)
	}

	slices.SortStableFunc(tensors, func(a, b tensor) int { return cmp.Compare(a.offset, b.offset) })
	end := dataStart
	for _, t := range tensors {
		if t.offset < end {
			return nil, nil, damaged("tensor %.80q overlaps the one before it", t.name)
		}
		end = t.offset + t.size
	}
	if needData && end > len(data) {
		return nil, nil, incomplete(len(data), end)
	}
	return tensors, empty, nil
}

// HeaderIsCut reports whether more of a file than its start must be read to have its header, or to know it for damaged.
func HeaderIsCut(start []byte) bool {
	if len(start) <= lengthBytes {
		return true
	}
	length := binary.LittleEndian.Uint64(start)
	return length <= maxHeaderBytes && lengthBytes+int(length) > len(start)
}

func headerText(data []byte) ([]byte, error) {
	switch {
	case lfs.IsPointer(data):
		return nil, lfs.ErrPointer
	case len(data) <= lengthBytes:
		return nil, incomplete(len(data), lengthBytes+len("{}"))
	case data[lengthBytes] != '{':
		return nil, errors.New("this is not a safetensors file; fetch it again")
	}
	length := binary.LittleEndian.Uint64(data)
	if length > maxHeaderBytes {
		return nil, damaged("it claims a header of %d bytes, and the limit is %d", length, maxHeaderBytes)
	}
	end := lengthBytes + int(length)
	if end > len(data) {
		return nil, incomplete(len(data), end)
	}
	return data[lengthBytes:end], nil
}

func (e entry) tensor(name string, dataStart int) (tensor, error) {
	typ, isWeight := types[e.Dtype]
	valueBytes := 1
	if isWeight {
		valueBytes = typ.BlockBytes()
	} else if !slices.Contains([]string{E4M3, E8M0, I8, U8}, e.Dtype) {
		return tensor{}, fmt.Errorf("tensor %.80q has type %.20q, which is not supported in safetensors; "+
			"use a model in F32, F16, BF16, FP8 (E4M3) or MXFP4, or a GGUF", name, e.Dtype)
	}
	if len(e.Shape) > maxDimensions {
		return tensor{}, damaged("tensor %.80q has %d dimensions, and the limit is %d", name, len(e.Shape), maxDimensions)
	}
	values := 1
	for _, n := range e.Shape {
		if n < 0 || n > maxValues/values {
			return tensor{}, damaged("tensor %.80q has the impossible shape %v", name, e.Shape)
		}
		values *= n
	}
	start, end, size := e.Offsets[0], e.Offsets[1], values*valueBytes
	if start < 0 || start > maxValues || end != start+size {
		return tensor{}, damaged("tensor %.80q lies at bytes %d to %d, but %v of %s takes %d", name, start, end, e.Shape, e.Dtype, size)
	}
	slices.Reverse(e.Shape)
	if len(e.Shape) == 0 {
		e.Shape = []int{1}
	}
	t := tensor{name: name, offset: dataStart + start, size: size, rowBytes: e.Shape[0] * valueBytes}
	if isWeight {
		t.Weight = &graph.Weight{Name: name, Type: typ, Shape: e.Shape}
	} else {
		t.bytes = &Bytes{Name: name, Type: e.Dtype, Shape: e.Shape}
	}
	return t, nil
}
