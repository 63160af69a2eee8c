package gguf

import (
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// encodeHeader returns everything before the tensor data.
func encodeHeader(file *plugin.File, alignment int) ([]byte, error) {
	b := binary.LittleEndian.AppendUint32([]byte(magic), version)
	b = appendSize(appendSize(b, len(file.Weights)), len(file.Metadata))

	keys := slices.Sorted(maps.Keys(file.Metadata))
	if i := slices.Index(keys, architectureKey); i > 0 { // where people and tools look for it
		keys = slices.Insert(slices.Delete(keys, i, i+1), 0, architectureKey)
	}
	for _, key := range keys {
		var err error
		if b, err = appendValue(appendString(b, key), file.Metadata[key]); err != nil {
			return nil, fmt.Errorf("key %q: %w", key, err)
		}
	}

	offset, seen := 0, map[string]bool{}
	for _, w := range file.Weights {
		if seen[w.Name] {
			return nil, fmt.Errorf("tensor %q appears twice", w.Name)
		}
		seen[w.Name] = true
		if !storable(w) {
			return nil, fmt.Errorf("tensor %q cannot be stored as %s with shape %v", w.Name, w.Type, w.Shape)
		}
		b = binary.LittleEndian.AppendUint32(appendString(b, w.Name), uint32(len(w.Shape)))
		for _, n := range w.Shape {
			b = appendSize(b, n)
		}
		b = appendSize(binary.LittleEndian.AppendUint32(b, uint32(w.Type)), offset)
		offset += w.Bytes() + padding(w.Bytes(), alignment)
	}
	return append(b, make([]byte, padding(len(b), alignment))...), nil
}

func storable(w *graph.Weight) bool {
	return w.Type.Supported() && len(w.Shape) > 0 && len(w.Shape) <= maxDimensions &&
		slices.Min(w.Shape) > 0 && w.Cols()%w.Type.BlockValues() == 0
}

func appendSize(b []byte, n int) []byte { return binary.LittleEndian.AppendUint64(b, uint64(n)) }

func appendString(b []byte, s string) []byte { return append(appendSize(b, len(s)), s...) }

func appendValue(b []byte, value any) ([]byte, error) {
	v := reflect.ValueOf(value)
	item, array := v.Kind(), v.Kind() == reflect.Slice
	if array {
		item = v.Type().Elem().Kind()
		b = binary.LittleEndian.AppendUint32(b, kindArray)
	}
	kind := slices.IndexFunc(valueTypes, func(t reflect.Type) bool { return t.Kind() == item })
	if kind < 0 || kind == kindArray {
		return nil, fmt.Errorf("GGUF has no value of type %T; use a sized number, a bool, a string or a slice of these", value)
	}
	b = binary.LittleEndian.AppendUint32(b, uint32(kind))
	if array {
		b = appendSize(b, v.Len())
	}
	switch {
	case kind != kindString:
		return binary.Append(b, binary.LittleEndian, value)
	case !array:
		return appendString(b, v.String()), nil
	}
	for i := range v.Len() {
		b = appendString(b, v.Index(i).String())
	}
	return b, nil
}
