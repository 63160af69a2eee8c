package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// The Mozilla Public License asks that whoever gets a program is told where its source is.
const preamble = `The programs hold code from Go and from the modules below, under these terms. None of it is modified.
Each module's source is at https://MODULE, and "go mod download MODULE@VERSION" fetches the very version.
`

var legal = regexp.MustCompile(`(?i)^((third_party_)?licen[cs]es?|unlicense|copying|copyright|notice|patents)([.-](txt|md|mit|bsd|apache.*))?$`)

// module is Go itself or a dependency, and the folders of its packages that are linked.
type module struct {
	Path, Version, Dir string
	Main               bool

	packages []string
}

// notices gathers the terms of all the code in one system's programs that is not ours.
func (r release) notices(ctx context.Context, system string) (file, error) {
	modules, err := r.linked(ctx, system)
	if err != nil {
		return file{}, err
	}
	text := bytes.NewBufferString(preamble)
	for _, m := range modules {
		terms, err := m.terms()
		if err != nil {
			return file{}, err
		}
		for _, f := range terms {
			fmt.Fprintf(text, "\n==== %s@%s: %s\n\n%s\n", m.Path, m.Version, f.name, bytes.Trim(f.data, "\r\n"))
		}
	}
	return file{name: "NOTICES", data: text.Bytes()}, nil
}

func (r release) linked(ctx context.Context, system string) ([]module, error) {
	out, err := r.goTool(ctx, system, "env", "GOROOT", "GOVERSION")
	if err != nil {
		return nil, err
	}
	goRoot, goVersion, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	out, err = r.goTool(ctx, system, append([]string{"list", "-buildvcs=false", "-deps", "-json=Dir,Module"}, commandPackages()...)...)
	if err != nil {
		return nil, err
	}
	byPath := map[string]*module{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p struct {
			Dir    string
			Module *module
		}
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		m := lo.CoalesceOrEmpty(p.Module, &module{Path: "go.dev", Version: goVersion, Dir: goRoot})
		if !m.Main {
			m = lo.ValueOr(byPath, m.Path, m)
			m.packages, byPath[m.Path] = append(m.packages, p.Dir), m
		}
	}
	return lo.Map(slices.Sorted(maps.Keys(byPath)), func(name string, _ int) module { return *byPath[name] }), nil
}

// terms reads the licences and notices in each linked package's folder and those above it, where borrowed code has its own.
func (m module) terms() ([]file, error) {
	folders := map[string]bool{".": true}
	for _, dir := range m.packages {
		within, err := filepath.Rel(m.Dir, dir)
		if err != nil {
			return nil, err
		}
		for folder := filepath.ToSlash(within); !folders[folder]; folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	var patterns []string
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		entries, err := fs.ReadDir(os.DirFS(m.Dir), folder)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if legal.MatchString(entry.Name()) {
				patterns = append(patterns, path.Join(folder, entry.Name(), lo.Ternary(entry.IsDir(), "*", "")))
			}
		}
		if len(patterns) == 0 { // the top folder sorts first
			return nil, fmt.Errorf("%s has no licence in %s, so it cannot be passed on", m.Path, m.Dir)
		}
	}
	return readFiles(m.Dir, patterns...)
}
