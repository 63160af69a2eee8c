package modelfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
)

// toy imports folders whose tensors have their GGUF names already.
type toy struct{ plugin.Architecture }

func (toy) Name() string         { return "toy" }
func (toy) ModelTypes() []string { return []string{"toy", "plaything"} }

func (toy) Import(config []byte, tensors []*graph.Weight) (*plugin.File, error) {
	if bytes.Contains(config, []byte("broken")) {
		return nil, errors.New("the toy is broken")
	}
	return &plugin.File{Metadata: plugin.Metadata{"toy.config": string(config)}, Weights: tensors}, nil
}

func registryOf(t *testing.T, plugins ...plugin.Plugin) *plugin.Registry {
	t.Helper()
	registry, err := plugin.NewRegistry(plugins...)
	require.NoError(t, err)
	return registry
}

const (
	toyConfig = `{"model_type": "toy"}`
	toyHeader = `{"token_embd.weight":{"dtype":"BF16","shape":[5,2],"data_offsets":[0,20]},
		"output_norm.weight":{"dtype":"BF16","shape":[2],"data_offsets":[20,24]}}`
	toyTokenizer = `{"added_tokens":[],
		"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false,"use_regex":true},"decoder":{"type":"ByteLevel"},
		"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":["a b"]}}`
	toyIndex = `{"weight_map":{"token_embd.weight":"shard.safetensors","output_norm.weight":"shard.safetensors"}}`
)

// toyTensors ends with a norm of 1 and -2.
func toyTensors() string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(toyHeader)))) + toyHeader +
		string(make([]byte, 20)) + "\x80\x3f\x00\xc0"
}

type files = map[string]string

// folderWith writes the files, leaving out those that are empty.
func folderWith(t *testing.T, contents files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range contents {
		if text != "" {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
	}
	return dir
}

func toyFolder(t *testing.T, changes files) string {
	t.Helper()
	contents := files{"config.json": toyConfig, "model.safetensors": toyTensors(), "tokenizer.json": toyTokenizer}
	maps.Copy(contents, changes)
	return folderWith(t, contents)
}

func mustOpen(t *testing.T, path string, plugins ...plugin.Plugin) *plugin.File {
	t.Helper()
	m, err := Open(path, registryOf(t, plugins...))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return &m.File
}

func ggufOf(t *testing.T, file *plugin.File) string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, gguf.Write(t.Context(), &out, file, nil))
	return out.String()
}

func TestFolder(t *testing.T) {
	plain := toyFolder(t, files{"also.gguf": "not looked at", "consolidated.safetensors": "nor this"})
	sharded := toyFolder(t, files{"model.safetensors": "", "model.safetensors.index.json": toyIndex, "shard.safetensors": toyTensors()})
	t.Chdir(plain)
	for _, path := range []string{
		plain, ".", "config.json", filepath.Join(plain, "model.safetensors"),
		sharded, filepath.Join(sharded, "shard.safetensors"), filepath.Join(sharded, "model.safetensors.index.json"),
		toyFolder(t, files{"config.json": "", "Config.JSON": "\ufeff" + toyConfig}),
		toyFolder(t, files{"model.safetensors": "", "Toy.SafeTensors": toyTensors(), "._Toy.SafeTensors": "from macOS"}),
	} {
		file := mustOpen(t, path, toy{})
		assert.JSONEq(t, toyConfig, file.Metadata["toy.config"].(string))
		assert.Equal(t, uint32(32), file.Metadata[fileTypeKey])
		assert.Len(t, file.Metadata["tokenizer.ggml.tokens"], 5, "a token for each row of the embedding")

		embedding, norm := find(file, embeddingName), find(file, "output_norm.weight")
		assert.Equal(t, []int{2, 5}, embedding.Shape)
		assert.Equal(t, []dtype.Type{dtype.BF16, dtype.F32}, []dtype.Type{embedding.Type, norm.Type})
		assert.Equal(t, []float32{1, -2}, valuesOf(t, norm))
	}
}

func TestFolderInFP8(t *testing.T) {
	const header = `{"w.weight_scale_inv":{"dtype":"F32","shape":[],"data_offsets":[0,4]},
		"token_embd.weight":{"dtype":"BF16","shape":[5,2],"data_offsets":[4,24]},
		"w.weight":{"dtype":"F8_E4M3","shape":[64,64],"data_offsets":[24,4120]}}`
	start := string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + "\x00\x00\xfe\x42" // 127
	holding := func(data string) string {
		return toyFolder(t, files{
			"config.json": `{"model_type":"toy","quantization_config":{"quant_method":"fp8"}}`, "model.safetensors": start + data,
		})
	}
	const minusTwo = "\xc0"
	m, err := Open(holding(strings.Repeat(minusTwo, 4116)), registryOf(t, toy{}))
	require.NoError(t, err)
	assert.JSONEq(t, toyConfig, m.Metadata["toy.config"].(string))
	assert.Equal(t, 1, m.FromFP8)
	assert.Equal(t, map[string]dtype.Type{embeddingName: dtype.BF16, "w.weight": dtype.Q80}, typesOf(&m.File))
	assert.Equal(t, slices.Repeat([]float32{-254}, 4096), valuesOf(t, find(&m.File, "w.weight")))
	assert.NoError(t, m.Close())

	m, err = OpenOutline(holding(""), registryOf(t, toy{}))
	require.NoError(t, err)
	assert.Equal(t, make([]float32, 4096), valuesOf(t, find(&m.File, "w.weight")))
	assert.NoError(t, m.Close())

	_, err = Open(holding(strings.Repeat(minusTwo, 3000)+string(make([]byte, 1116))), registryOf(t, toy{}))
	assert.ErrorContains(t, err, "interrupted download")
}

func TestFolderWithOneGGUF(t *testing.T) {
	part := func(index uint16) string {
		return ggufOf(t, &plugin.File{Metadata: plugin.Metadata{"split.no": index, "split.count": uint16(2), "found": true}})
	}
	whole := ggufOf(t, &plugin.File{Metadata: plugin.Metadata{"found": true}})
	for _, path := range []string{
		filepath.Join(folderWith(t, files{"no-extension": whole}), "no-extension"),
		folderWith(t, files{"m.GGUF": whole, "config.json": toyConfig, "mmproj-f16.gguf": "an image encoder"}),
		folderWith(t, files{"m-00001-of-00002.gguf": part(0), "m-00002-of-00002.gguf": part(1)}),
	} {
		assert.Equal(t, true, mustOpen(t, path).Metadata["found"])
	}
}

func TestRefusals(t *testing.T) {
	quantised := func(method string) files {
		return files{"config.json": `{"model_type":"toy","quantization_config":{"quant_method":"` + method + `"}}`}
	}
	for want, changes := range map[string]files{
		`model_type "bert" is not supported; this build reads plaything, toy`: {"config.json": `{"model_type":"bert"}`},

		"names no model_type":   {"config.json": `{}`},
		"incomplete or damaged": {"config.json": `{"model_type":`},
		"the toy is broken":     {"config.json": `{"model_type":"toy","broken":true}`},
		"quantised with GPTQ":   quantised("gptq"),
		"quantised with AWQ":    quantised("awq"),
		"no config.json":        {"config.json": ""},
		"an adapter":            {"config.json": "", "adapter_config.json": "{}"},
		"but no weights":        {"model.safetensors": ""},
		"PyTorch checkpoint":    {"model.safetensors": "", "pytorch_model.bin": "x"},
		"to list them":          {"model.safetensors": "", "1.safetensors": "x", "2.safetensors": "x"},
		"a.gguf, b.gguf":        {"model.safetensors": "", "a.gguf": "x", "b.gguf": "x"},
		"holds no model":        {"model.safetensors": "", "config.json": ""},
		"git lfs pull":          {"model.safetensors": "version https://git-lfs.github.com/spec/v1\n"},
		"no token embedding":    {"model.safetensors": "\x02\x00\x00\x00\x00\x00\x00\x00{}"},
		"tokenizer.json":        {"tokenizer.json": ""},
	} {
		_, err := Open(toyFolder(t, changes), registryOf(t, toy{}))
		assert.ErrorContains(t, err, want)
	}
	_, err := Open(filepath.Join(t.TempDir(), "absent.gguf"), registryOf(t))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAHeaderIsEnough(t *testing.T) {
	tensors := toyTensors()
	whole := ggufOf(t, &plugin.File{Weights: []*graph.Weight{gaussian("a", 32, 2), gaussian(embeddingName, 32, 2)}})
	for _, path := range []string{
		toyFolder(t, files{"model.safetensors": tensors[:len(tensors)-24], "tokenizer.json": ""}),
		folderWith(t, files{"m.gguf": whole[:len(whole)-512]}),
	} {
		_, err := Open(path, registryOf(t, toy{}))
		assert.ErrorContains(t, err, "incomplete")

		m, err := OpenHeader(path, registryOf(t, toy{}))
		require.NoError(t, err)
		assert.Len(t, m.Weights, 2)
		_, err = rowsOf(m.Weights[0], 0, 1)
		assert.ErrorContains(t, err, "incomplete")
		assert.NoError(t, m.Close())
	}
}
