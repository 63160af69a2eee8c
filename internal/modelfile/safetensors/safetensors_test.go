package safetensors

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
)

func file(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

// single is a file with one tensor, "w", of these fields.
func single(fields string) string { return file(`{"w":{`+fields+`}}`, "01234567") }

const sampleData = "aaaaaabbbbbbcccc"

func sample() string {
	return file(`{"__metadata__":{"format":"pt"},
		"scalar":{"dtype":"F32","shape":[],"data_offsets":[12,16]},
		"empty":{"dtype":"I64","shape":[0],"data_offsets":[12,12]},
		"matrix":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]}}  `, sampleData)
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, contents := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o600))
	}
	return dir
}

type summary struct {
	name    string
	typ     dtype.Type
	shape   []int
	lastRow string
}

func summarize(t *testing.T, path string) (all []summary) {
	t.Helper()
	f, err := Open(path)
	require.NoError(t, err)
	for _, w := range f.Weights {
		row, err := w.Source.Rows(w.Rows()-1, w.Rows(), nil)
		require.NoError(t, err)
		all = append(all, summary{w.Name, w.Type, w.Shape, string(row)})
	}
	require.NoError(t, f.Close())
	return all
}

func TestOpen(t *testing.T) {
	dir := folder(t, map[string]string{
		"a.safetensors": sample(),
		"b.safetensors": single(`"dtype":"F16","shape":[2,1,2],"data_offsets":[0,8]`),
		"index.json":    "\ufeff{\"weight_map\":\r\n" + `{"w":"b.safetensors","matrix":"a.safetensors","empty":"a.safetensors"}}`,
	})
	matrix := summary{"matrix", dtype.BF16, []int{3, 2}, "bbbbbb"}
	assert.Equal(t, []summary{matrix, {"scalar", dtype.F32, []int{1}, "cccc"}}, summarize(t, filepath.Join(dir, "a.safetensors")))
	assert.Equal(t, []summary{matrix, {"w", dtype.F16, []int{2, 1, 2}, "4567"}}, summarize(t, filepath.Join(dir, "index.json")))
}

func TestTablesOfIndices(t *testing.T) {
	dir := folder(t, map[string]string{
		"32.safetensors": single(`"dtype":"I32","shape":[2,1],"data_offsets":[0,8]`),
		"64.safetensors": single(`"dtype":"I64","shape":[1,1],"data_offsets":[0,8]`),
	})
	assert.Equal(t, []summary{{"w", dtype.I32, []int{1, 2}, "4567"}}, summarize(t, filepath.Join(dir, "32.safetensors")))
	assert.Equal(t, []summary{{"w", dtype.I64, []int{1, 1}, "01234567"}}, summarize(t, filepath.Join(dir, "64.safetensors")))
}

func TestCutShortAnywhere(t *testing.T) {
	data := []byte(sample())
	for size := range data {
		_, _, err := parse(data[:size], true)
		require.ErrorContains(t, err, "incomplete", "at %d bytes", size)
		_, _, err = parse(data[:size], false)
		require.Equal(t, size >= len(data)-len(sampleData), err == nil, "the header alone at %d bytes: %v", size, err)
	}
}

func TestRefusals(t *testing.T) {
	for want, contents := range map[string]string{
		"git lfs pull":         "version https://git-lfs.github.com/spec/v1\n",
		"not a safetensors":    "GGUF\x03\x00\x00\x00\x00\x00",
		"claims a header":      "\xff\xff\xff\xff\xff\xff\xff\xff{}",
		"not valid JSON":       file(`{"w":`, ""),
		"is malformed":         single(`"dtype":"F32","shape":[1.5]`),
		`has type "F8_E5M2"`:   single(`"dtype":"F8_E5M2","shape":[8],"data_offsets":[0,8]`),
		"9 dimensions":         single(`"dtype":"F32","shape":[1,1,1,1,1,1,1,1,1],"data_offsets":[0,4]`),
		"impossible shape [-1": single(`"dtype":"F32","shape":[-1,-1],"data_offsets":[0,4]`),
		"impossible shape [42": single(`"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]`),
		"bytes 0 to 8, but":    single(`"dtype":"F32","shape":[3],"data_offsets":[0,8]`),
		"bytes -4 to 0, but":   single(`"dtype":"F32","shape":[1],"data_offsets":[-4,0]`),
		`"w" overlaps`:         single(`"dtype":"F32","data_offsets":[2,6]},"v":{"dtype":"F32","data_offsets":[0,4]`),
	} {
		path := filepath.Join(folder(t, map[string]string{"m.safetensors": contents}), "m.safetensors")
		_, err := Open(path)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
	}
}

func TestBrokenIndexes(t *testing.T) {
	for want, index := range map[string]string{
		"incomplete or damaged":         `{"weight_map":{"matrix":`,
		"lists no tensors":              `{}`,
		"not inside the model's folder": `{"weight_map":{"matrix":"../a.safetensors"}}`,
		"b.safetensors is missing":      `{"weight_map":{"matrix":"a.safetensors","w":"b.safetensors"}}`,
		`lacks tensor "w"`:              `{"weight_map":{"w":"a.safetensors"}}`,
	} {
		_, err := Open(filepath.Join(folder(t, map[string]string{"a.safetensors": sample(), "index.json": index}), "index.json"))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample()))
	f.Add([]byte(single(`"dtype":"F16","shape":[2,1,2],"data_offsets":[0,8]`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, _, _ := parse(data, true)
		end := lengthBytes
		for _, tensor := range tensors {
			require.Positive(t, tensor.size)
			require.GreaterOrEqual(t, tensor.offset, end)
			end = tensor.offset + tensor.size
			require.LessOrEqual(t, end, len(data))
		}
	})
}

func FuzzParseIndex(f *testing.F) {
	f.Add([]byte(`{"weight_map":{"a":"x.safetensors","b":"sub/../y.safetensors"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		index, _ := parseIndex(text)
		for shard := range index {
			require.True(t, filepath.IsLocal(shard))
		}
	})
}
