package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/internal/sys/environ"
	"github.com/jacquard/jacquard/internal/sys/version"
)

const checksums = "SHA256SUMS"

func systems() []string {
	return []string{"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64", "windows/amd64", "windows/arm64"}
}

// reproducible leaves the builder's paths out of a program, and has Go stamp it with the commit's version.
func reproducible() []string { return []string{"-trimpath", "-buildvcs=true", "-ldflags=-s -w"} }

type release struct {
	source, out string
	buildFlags  []string
	log         io.Writer
}

// write makes the folder whole or not at all: it gets its name when everything is in it.
func (r release) write(ctx context.Context, targets []string) (err error) {
	if unknown := lo.Without(targets, systems()...); len(unknown) > 0 {
		return fmt.Errorf("no release is made for %s; the systems are %s", unknown[0], strings.Join(systems(), ", "))
	}
	if _, err := os.Stat(filepath.Join(r.source, "cmd", "jacquard")); err != nil {
		return fmt.Errorf("run this in the root of a checkout: %w", err)
	}
	switch entries, err := os.ReadDir(r.out); {
	case len(entries) > 0:
		return fmt.Errorf("%s is not empty; remove it, or name another folder with -o", r.out)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// Nothing is written until all is built, since a new file in the checkout would mark the version as dirty.
	var files []file
	var sums strings.Builder
	for _, system := range systems() {
		if len(targets) > 0 && !slices.Contains(targets, system) {
			continue
		}
		fmt.Fprintln(r.log, "building", system)
		archive, err := r.archive(ctx, system)
		if err != nil {
			return fmt.Errorf("%s: %w", system, err)
		}
		files = append(files, archive)
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive.data), archive.name)
	}
	err = writeFolder(r.out, append(files, file{name: checksums, data: []byte(sums.String())}))
	if err != nil {
		return err
	}
	fmt.Fprint(r.log, sums.String())
	return nil
}

func writeFolder(name string, files []file) error {
	parent := filepath.Dir(filepath.Clean(name))
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(parent, ".release")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }() // it is gone already if all went well
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(staging, f.name), f.data, 0o644); err != nil {
			return err
		}
	}
	_ = os.Remove(name) // only an empty folder gives way, and the renaming reports any other
	if err := os.Chmod(staging, 0o755); err != nil {
		return err
	}
	return os.Rename(staging, name)
}

// archive builds one system's, and names it by the version that its programs report.
func (r release) archive(ctx context.Context, system string) (file, error) {
	files, err := r.programs(ctx, system)
	if err != nil {
		return file{}, err
	}
	info, err := buildinfo.Read(bytes.NewReader(files[0].data))
	if err != nil {
		return file{}, err
	}
	stamp := version.Of(*info)
	if stamp == version.Unknown || strings.HasSuffix(stamp, "+dirty") {
		fmt.Fprintf(r.log, "warning: the version is %s; a release to publish is built in a clone with no changes\n", stamp)
	}
	notices, err := r.notices(ctx, system)
	if err != nil {
		return file{}, err
	}
	manual, err := r.manual()
	if err != nil {
		return file{}, err
	}
	scripts, err := completions(ctx)
	if err != nil {
		return file{}, err
	}
	folder := fmt.Sprintf("jacquard_%s_%s", strings.Trim(stamp, "()"), strings.ReplaceAll(system, "/", "_"))
	return pack(folder, path.Dir(system) == "windows", slices.Concat(files, []file{notices}, manual, scripts))
}

// goTool runs Go for a system, with none of the builder's settings that would change the code.
func (r release) goTool(ctx context.Context, system string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = r.source, r.log
	cmd.Env = environ.With("GOOS="+path.Dir(system), "GOARCH="+path.Base(system), "GOAMD64=v1", "GOARM64=v8.0",
		"CGO_ENABLED=0", "GOFLAGS=-mod=readonly", "GOWORK=off", "GOFIPS140=off", "GOEXPERIMENT=")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return out, nil
}

func commandPackages() []string { return []string{"./cmd/jacquard", "./cmd/resolve"} }

func (r release) programs(ctx context.Context, system string) ([]file, error) {
	folder, err := os.MkdirTemp("", "jacquard-release")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	_, err = r.goTool(ctx, system, slices.Concat([]string{"build", "-o", folder}, r.buildFlags, commandPackages())...)
	if err != nil {
		return nil, err
	}
	files, err := readFiles(folder, "*")
	for i := range files {
		files[i].program = true
	}
	return files, err
}

// manual is the licence, and the README with what it links to.
func (r release) manual() ([]file, error) {
	return readFiles(r.source, "LICENSE", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "matrix.hcl", "evidence/*.hcl", "docs/*")
}

// readFiles reads what some patterns match in a folder. Each must match something.
func readFiles(folder string, patterns ...string) (files []file, err error) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(folder), pattern) // the patterns are well formed
		if len(names) == 0 {
			return nil, fmt.Errorf("%s has no %s", folder, pattern)
		}
		for _, name := range names {
			data, err := fs.ReadFile(os.DirFS(folder), name)
			if err != nil {
				return nil, err
			}
			files = append(files, file{name: name, data: data})
		}
	}
	return files, nil
}

// completions have the names under which each shell looks for them.
func completions(ctx context.Context) (files []file, err error) {
	for name, command := range map[string]cli.Command{"jacquard": cli.Jacquard, "resolve": cli.Resolve} {
		for shell, script := range map[string]string{"bash": name + ".bash", "zsh": "_" + name, "fish": name + ".fish", "powershell": name + ".ps1"} {
			var out, log bytes.Buffer
			if command(ctx, []string{"completion", shell}, cli.IO{Out: &out, Err: &log}) != 0 {
				return nil, fmt.Errorf("%s completion %s: %s", name, shell, &log)
			}
			files = append(files, file{name: "completions/" + script, data: out.Bytes()})
		}
	}
	return files, nil
}
