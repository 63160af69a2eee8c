package modelfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/lfs"
	"github.com/jacquard/jacquard/internal/modelfile/lora"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
)

const (
	adapterConfigName  = "adapter_config.json"
	adapterTensorsName = "adapter_model.safetensors"
)

// AdapterRef names a LoRA adapter, and says what to multiply it by.
type AdapterRef struct {
	Path  string
	Scale float32
}

// OpenAdapter adds to the model's Adapters one from a GGUF file, or a PEFT folder or one of its files. It is closed and watched with the model.
func (m *Model) OpenAdapter(ref AdapterRef, registry *plugin.Registry) error {
	a, err := m.readAdapter(ref.Path, registry)
	if err == nil && !m.headerOnly {
		err = a.CheckCopies(&m.File)
	}
	if err != nil {
		return fmt.Errorf("the adapter %s: %w", ref.Path, err)
	}
	a.Name, a.Scale = ref.Path, ref.Scale
	m.Adapters = append(m.Adapters, a)
	return nil
}

func (m *Model) readAdapter(path string, registry *plugin.Registry) (*lora.Adapter, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; name a GGUF file, a PEFT folder or hf:OWNER/REPO", fs.ErrNotExist)
	case err != nil:
		return nil, err
	case info.IsDir():
		return m.readPEFT(path, adapterTensorsName, registry)
	case hasSuffix(path, safetensorsSuffix):
		return m.readPEFT(filepath.Dir(path), filepath.Base(path), registry)
	case strings.EqualFold(filepath.Base(path), adapterConfigName):
		return m.readPEFT(filepath.Dir(path), adapterTensorsName, registry)
	}
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	m.beside = append(m.beside, file)
	return lora.FromGGUF(&file.File, &m.File)
}

func (m *Model) readPEFT(dir, tensorsName string, registry *plugin.Registry) (*lora.Adapter, error) {
	files, err := list(dir)
	switch {
	case err != nil:
		return nil, err
	case files.find(adapterConfigName) == "":
		return nil, errors.New("its folder has no " + adapterConfigName + "; name a PEFT folder or an adapter's GGUF file")
	case files.find(tensorsName) == "":
		return nil, errors.New("its folder has no " + tensorsName + "; a PyTorch checkpoint is not supported, so have PEFT save it again")
	}
	config, err := lfs.ReadText(filepath.Join(dir, files.find(adapterConfigName)), maxConfigBytes)
	if err != nil {
		return nil, err
	}
	name, _ := m.Metadata.String("general.architecture")
	architecture, err := registry.Architecture(name)
	if err != nil {
		return nil, err
	}
	importer, ok := architecture.(plugin.AdapterImporter)
	if !ok {
		return nil, fmt.Errorf("a PEFT folder for a %s model is not supported; convert it with llama.cpp's convert_lora_to_gguf.py", name)
	}
	network, err := architecture.Load(&m.File)
	if err != nil {
		return nil, err
	}
	tensors, err := safetensors.Open(filepath.Join(dir, files.find(tensorsName)))
	if err != nil {
		return nil, err
	}
	m.beside = append(m.beside, tensors)
	if len(tensors.Bytes) > 0 {
		return nil, fmt.Errorf("its tensor %.100q is quantised, which is not supported", tensors.Bytes[0].Name)
	}
	return lora.FromPEFT(config, tensors.Weights, func(f graph.LowRank) ([]graph.LowRank, error) {
		return importer.ImportFactors(&m.File, network, f)
	})
}

// CheckIsAdapter refuses a GGUF file whose header shows it to be a model. A folder passes.
func CheckIsAdapter(path string) error {
	if !hasSuffix(path, ".gguf") {
		return nil
	}
	file, err := gguf.OpenHeader(path)
	if err != nil {
		return err
	}
	return errors.Join(lora.CheckType(file.Metadata), file.Close())
}
