package standin

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// programs reads some folders and then all of the repository's. Of several with one name, the first counts.
func programs(t testing.TB, first []fs.FS) (all []shader.Program) {
	t.Helper()
	root := testenv.Root(t)
	paths, err := shader.Folders(root)
	require.NoError(t, err)
	headers := os.DirFS(filepath.Join(root, "backends", "gpu", "kernels"))
	for _, folder := range slices.Concat(first, lo.Map(paths, func(path string, _ int) fs.FS { return os.DirFS(path) })) {
		for _, file := range shader.Files(folder) {
			found, err := shader.Parse(file, folder, headers)
			require.NoError(t, err)
			all = append(all, found...)
		}
	}
	return lo.UniqBy(all, func(p shader.Program) string { return p.Name })
}
