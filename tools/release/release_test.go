package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

var afresh = flag.Bool("afresh", false, "also make the builds that share nothing with the tests' own: go install, and real releases")

const here = runtime.GOOS + "/" + runtime.GOARCH

// run runs a program that must succeed, with more variables, and returns what it printed.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &log
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", cmd, &log)
	return string(out)
}

// checkInstalled runs the programs in a folder as a new user would, away from the checkout.
func checkInstalled(t *testing.T, folder, version string) {
	t.Helper()
	home := t.TempDir()
	installed := func(name string, args ...string) string {
		return run(t, home, []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home}, filepath.Join(folder, name), args...)
	}
	model := testmodel.GGUF(t, "llama", dtype.Q80)
	generate := []string{"run", "-m", model, "--device", "cpu", "--no-overlay", "--temp", "0", "-n", "12", "Why is the sky blue?"}
	var want bytes.Buffer
	require.Zero(t, cli.Jacquard(t.Context(), generate, cli.IO{Out: &want, Err: t.Output()}))
	require.NotEmpty(t, strings.TrimSpace(want.String()))
	assert.Equal(t, want.String(), installed("jacquard", generate...))
	assert.Contains(t, installed("resolve", "-m", model, "--all"), "fuse_qkv")
	for _, name := range []string{"jacquard", "resolve"} {
		assert.Contains(t, installed(name, "--version"), name+" "+version+", go")
	}
}

func unpack(t *testing.T, archive file) (files []file) {
	t.Helper()
	add := func(name string, info fs.FileInfo, content io.Reader) {
		data, err := io.ReadAll(content)
		require.NoError(t, err)
		files = append(files, file{name, data, info.Mode()&0o111 != 0})
	}
	if path.Ext(archive.name) == ".zip" {
		reader, err := zip.NewReader(bytes.NewReader(archive.data), int64(len(archive.data)))
		require.NoError(t, err)
		for _, f := range reader.File {
			add(f.Name, f.FileInfo(), lo.Must(f.Open()))
		}
		return files
	}
	for reader := tar.NewReader(lo.Must(gzip.NewReader(bytes.NewReader(archive.data)))); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		add(header.Name, header.FileInfo(), reader)
	}
}

// checkRelease verifies the checksums, unpacks each archive, and runs this system's.
func checkRelease(t *testing.T, out, version string, targets []string) {
	t.Helper()
	var sums []byte
	for _, system := range targets {
		folder := "jacquard_" + strings.Trim(version, "()") + "_" + strings.ReplaceAll(system, "/", "_")
		windows := path.Dir(system) == "windows"
		archive := lo.Must(readFiles(out, folder+lo.Ternary(windows, ".zip", ".tar.gz")))[0]
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive.data), archive.name)

		files := lo.KeyBy(unpack(t, archive), func(f file) string { return strings.TrimPrefix(f.name, folder+"/") })
		assert.Subset(t, lo.Keys(files), []string{"LICENSE", "README.md", "CHANGELOG.md", "docs/install.md", "docs/speed.svg", "completions/_jacquard", "completions/resolve.bash"})
		notices, unpacked := string(files["NOTICES"].data), t.TempDir()
		assert.Contains(t, notices, "The Go Authors")
		assert.Contains(t, notices, "Mozilla Public License")
		assert.Contains(t, notices, ": zstd/internal/xxhash/LICENSE.txt\n", "code within a module can have terms of its own")
		for _, name := range []string{"jacquard", "resolve"} {
			program := files[name+lo.Ternary(windows, ".exe", "")]
			info, err := buildinfo.Read(bytes.NewReader(program.data))
			require.NoError(t, err)
			assert.Contains(t, info.String(), fmt.Sprintf("GOARCH=%s\nbuild\tGOOS=%s\n", path.Base(system), path.Dir(system)))
			for _, m := range info.Deps {
				assert.Contains(t, notices, fmt.Sprintf("==== %s@%s: ", m.Path, m.Version))
			}
			require.NoError(t, os.WriteFile(filepath.Join(unpacked, path.Base(program.name)), program.data, program.mode()))
		}
		if system == here {
			checkInstalled(t, unpacked, version)
		}
	}
	assert.Equal(t, string(sums), string(lo.Must(os.ReadFile(filepath.Join(out, checksums)))))
	assert.Len(t, lo.Must(os.ReadDir(out)), len(targets)+1)
}

func TestAnArchiveRunsAModel(t *testing.T) {
	t.Parallel()
	// Without -trimpath, the packages are those that the tests have compiled already.
	r := release{source: testenv.Root(t), out: t.TempDir(), buildFlags: []string{"-buildvcs=false", "-ldflags=-s -w"}, log: t.Output()}
	require.NoError(t, r.write(t.Context(), []string{here}))
	checkRelease(t, r.out, "(devel)", []string{here})
}

func TestTwoClonesGiveTheSameRelease(t *testing.T) {
	if !*afresh {
		t.Skip("compiles everything for six systems; pass -afresh")
	}
	origin := publish(t)
	build := func(env []string, targets ...string) (out string) {
		clone := t.TempDir()
		run(t, clone, plainGit(), "git", "clone", "--quiet", origin, ".")
		run(t, clone, env, "go", append([]string{"run", "-trimpath", "./tools/release"}, targets...)...)
		return filepath.Join(clone, "dist")
	}
	all := build(nil)
	checkRelease(t, all, tag, systems())
	again := build([]string{"GOCACHE=" + t.TempDir(), "GOFLAGS=-tags=nogpu", "CGO_ENABLED=0", "TZ=Asia/Tokyo"}, here)
	assert.Contains(t, string(lo.Must(os.ReadFile(filepath.Join(all, checksums)))), string(lo.Must(os.ReadFile(filepath.Join(again, checksums)))))
}

func TestAnArchiveDependsOnlyOnItsFiles(t *testing.T) {
	files := []file{{"b/text", []byte("words"), false}, {"a", []byte("code"), true}}
	for _, zipped := range []bool{false, true} {
		archive := lo.Must(pack("top", zipped, files))
		assert.Equal(t, []file{{"top/a", []byte("code"), true}, {"top/b/text", []byte("words"), false}}, unpack(t, archive))
		assert.Equal(t, archive, lo.Must(pack("top", zipped, []file{files[1], files[0]})))
	}
}

func TestAFailureWritesNothingAndLosesNothing(t *testing.T) {
	parent := t.TempDir()
	r := release{source: testenv.Root(t), out: filepath.Join(parent, "dist"), log: io.Discard}
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	assert.ErrorIs(t, r.write(interrupted, nil), context.Canceled)
	assert.ErrorContains(t, r.write(t.Context(), []string{"plan9/386"}), "the systems are darwin/amd64")
	assert.ErrorContains(t, release{source: parent, out: r.out}.write(t.Context(), nil), "root of a checkout")
	assert.Error(t, writeFolder(r.out, []file{{name: "first"}, {name: "no/such/folder"}}))
	assert.Empty(t, lo.Must(os.ReadDir(parent)))

	old := []file{{name: "old", data: []byte("kept")}}
	require.NoError(t, writeFolder(r.out, old))
	assert.ErrorContains(t, r.write(t.Context(), nil), "is not empty")
	assert.Error(t, writeFolder(r.out, []file{{name: "new"}}))
	assert.Equal(t, old, lo.Must(readFiles(r.out, "*")))
}

func TestCodeWithNoLicenceIsRefused(t *testing.T) {
	m := module{Path: "example.com/bare", Dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(m.Dir, "license.go"), nil, 0o600))
	_, err := m.terms()
	assert.ErrorContains(t, err, "example.com/bare has no licence")
}
