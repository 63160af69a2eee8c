package modelfile

import (
	"os"
	"path/filepath"

	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

// Files lists the paths that belong to a model: the parts of a GGUF, all that a folder holds, or for one
// on the hub [hub.Files]. GGUF files beside safetensors were made from those, and are left out.
func Files(ref string, env environ.Snapshot) []string {
	if hub.IsRef(ref) {
		return hub.Files(ref, env)
	}
	info, err := os.Stat(ref)
	switch {
	case err != nil:
		return nil
	case info.IsDir():
		return folderFiles(ref)
	case standsForFolder(ref):
		dir, _ := filepath.Split(ref)
		return folderFiles(dir + ".")
	default:
		return append(gguf.Parts(ref), ref)
	}
}

func folderFiles(dir string) (paths []string) {
	// A folder that cannot be read does not open either.
	dir, _ = filepath.EvalSymlinks(dir)
	files, _ := list(dir)
	imported := files.find(configName) != "" && files.tensors() != ""
	for _, name := range files {
		if !imported || !hasSuffix(name, ".gguf") {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	if imported && hasSuffix(files.tensors(), indexSuffix) {
		shards, _ := safetensors.Shards(filepath.Join(dir, files.tensors()))
		for _, shard := range shards {
			paths = append(paths, filepath.Join(dir, shard))
		}
	}
	return paths
}
