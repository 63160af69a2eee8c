package standin

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// compiler builds into a cache that all tests share. Every name there has a hash of
// all that went into the file, and appears by a rename, so nothing is stale or half there.
type compiler struct {
	t           testing.TB
	path, cache string
	// identity changes with the compiler's version and with the processor.
	identity string
}

func newCompiler(t testing.TB) *compiler {
	t.Helper()
	c := &compiler{t: t, path: testenv.CXX(t), cache: testenv.Cache(t, "standin")}
	c.identity = c.execute(c.path, "-march=native", "-dM", "-E", "-x", "c++", os.DevNull)
	return c
}

func (c *compiler) execute(program string, args ...string) string {
	c.t.Helper()
	output, err := exec.CommandContext(c.t.Context(), program, args...).CombinedOutput()
	require.NoError(c.t, err, "%s", output)
	return string(output)
}

func (c *compiler) name(stem string, contents ...string) string {
	hash := sha256.Sum256([]byte(c.identity + strings.Join(contents, "\x00")))
	return fmt.Sprintf("%s-%x", stem, hash[:10])
}

// place has a file or folder made under another name, unless the cache has it.
func (c *compiler) place(name string, create func(path string) error) string {
	c.t.Helper()
	path := filepath.Join(c.cache, name)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	scratch, err := os.MkdirTemp(c.cache, "scratch")
	require.NoError(c.t, err)
	defer func() { require.NoError(c.t, os.RemoveAll(scratch)) }()
	require.NoError(c.t, create(filepath.Join(scratch, name)))
	if err := os.Rename(filepath.Join(scratch, name), path); err != nil {
		require.DirExists(c.t, path, err) // another process was first
	}
	return path
}

// unpack returns a folder with the same files.
func (c *compiler) unpack(files fs.FS) string {
	c.t.Helper()
	var contents []string
	require.NoError(c.t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		contents = append(contents, name, string(data))
		return err
	}))
	return c.place(c.name("files", contents...), func(path string) error { return os.CopyFS(path, files) })
}

// source stores a kernel's text, and returns the name under which the recipe will build it.
func (c *compiler) source(program, recipe, text string) string {
	name := c.name(program, recipe, text)
	c.place(name+".cc", func(path string) error { return os.WriteFile(path, []byte(text), 0o644) })
	return name
}

// recipe is a shell command that builds the library named $1 in the cache. A process that
// wants the same one meanwhile waits for it.
func (c *compiler) recipe(before []string, source string, after ...string) string {
	quote := func(words ...string) string {
		return strings.Join(lo.Map(words, func(w string, _ int) string { return "'" + strings.ReplaceAll(w, "'", `'\''`) + "'" }), " ")
	}
	// Hidden symbols keep the statics of one library, or of one copy, from standing for another's.
	const flags = "-std=c++20 -pipe -shared -fPIC -fvisibility=hidden -fno-gnu-unique -fno-strict-aliasing -U_FORTIFY_SOURCE -Wl,-z,defs"
	return fmt.Sprintf(`cd %s && exec 9>"$1.lock" && flock 9 && { [ -e "$1.so" ] || { %s %s %s %s %s -o "$1.new" && mv "$1.new" "$1.so"; }; }`,
		quote(c.cache), quote(c.path), flags, quote(before...), source, quote(after...))
}

// kernelRecipe is run by the library, when a kernel is first asked for. As on a GPU, nothing is
// fused unasked. What is undefined there, an unset variable or too long a shift, is made to show.
func (c *compiler) kernelRecipe(api API) string {
	flags := []string{
		"-O2", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fno-exceptions", "-fwrapv", "-w",
		"-ftrivial-auto-var-init=pattern", "-fsanitize=shift-exponent", "-fsanitize-undefined-trap-on-error",
		fmt.Sprint("-DSTANDIN_WAVE=", api.Wave), "-I", c.unpack(ours("kernel")),
	}
	if api.Headers != nil {
		flags = append(flags, "-I", c.unpack(api.Headers))
	}
	return c.recipe(flags, `"$1.cc"`, "-nodefaultlibs", "-lm", "-lc", "-lgcc")
}

func (c *compiler) library(stem string, flags ...string) string {
	c.t.Helper()
	// Once the system's libstdc++ is in a process, a real driver that needs a newer one no longer loads there.
	recipe := c.recipe([]string{
		"-O1", "-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL,--gc-sections",
		"-I", c.unpack(ours("kernel")), "-I", c.unpack(ours("runtime")),
	}, "", flags...)
	name := c.name(stem, recipe)
	path := filepath.Join(c.cache, name+".so")
	if _, err := os.Stat(path); err != nil {
		c.execute("sh", "-c", recipe, "sh", name)
	}
	return path
}

// driver builds an API's library. The runtime is apart from it, so that a process has one however many copies it loads.
func (c *compiler) driver(api API) string {
	c.t.Helper()
	folder := c.unpack(ours("runtime"))
	runtime := c.library("runtime", "-O2", filepath.Join(folder, "machine.cc"), filepath.Join(folder, "fibers.cc"), "-ldl")
	return c.library("driver", slices.Concat(api.Flags, []string{filepath.Join(c.unpack(api.Files), api.Driver), runtime})...)
}
