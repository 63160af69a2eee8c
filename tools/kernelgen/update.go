package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/jacquard/jacquard/backends/gpu/kernels"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
)

type generator struct {
	compilers
	check, force bool
	only         []shader.Target
	versions     map[shader.Target]string
}

// stampEntry holds what a target's images were built from: a hash, a space, and the compiler's version.
func stampEntry(target shader.Target) string { return string(target) + ".stamp" }

func hash(programs []shader.Program, target shader.Target) string {
	return shader.Hash(programs, target, append(flagsFor(&programs[0], target), edits[target]))
}

// installed asks each target's compiler for its version once.
func (g *generator) installed(target shader.Target) string {
	if g.versions == nil {
		g.versions = map[shader.Target]string{}
	}
	if _, asked := g.versions[target]; !asked {
		g.versions[target] = g.version(target)
	}
	return g.versions[target]
}

// sift returns the entries of an archive that stay, and the targets to build.
func (g *generator) sift(programs []shader.Program, old shader.Archive) (kept shader.Archive, stale []shader.Target) {
	kept = shader.Archive{}
	for _, target := range programs[0].Targets {
		if target == shader.Metal { // nothing is built of it
			continue
		}
		oldHash, oldVersion, _ := strings.Cut(string(old[stampEntry(target)]), " ")
		sameText := oldHash == hash(programs, target)
		if g.only == nil || slices.Contains(g.only, target) {
			version := g.installed(target)
			if g.force || !sameText || version != "" && version != oldVersion {
				stale = append(stale, target)
				continue
			}
		}
		if sameText {
			kept[stampEntry(target)] = old[stampEntry(target)]
			for _, p := range programs {
				kept[p.Entry(target)] = old[p.Entry(target)]
			}
		}
	}
	return kept, stale
}

func (g *generator) update(folder, file string) error {
	programs, err := shader.Parse(file, os.DirFS(folder), kernels.Files)
	if err != nil {
		return err
	}
	old, _ := shader.ReadArchive(os.DirFS(folder), file) // one that cannot be read is stale
	archive, stale := g.sift(programs, old)
	switch {
	case stale == nil && len(archive) == len(old) && old != nil:
		return nil
	case g.check && stale == nil:
		return fmt.Errorf("its archive holds old images; run: go run ./tools/kernelgen")
	case g.check:
		return fmt.Errorf("its archive is stale for %v; run: go run ./tools/kernelgen", stale)
	}
	fmt.Fprintln(os.Stderr, "building", filepath.Join(folder, file), stale)
	built, err := g.build(programs, stale)
	if err != nil {
		return err
	}
	maps.Copy(archive, built)
	for _, target := range stale {
		archive[stampEntry(target)] = []byte(hash(programs, target) + " " + g.installed(target))
	}
	path := filepath.Join(folder, shader.ArchivePath(file))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(path, archive.Write)
}

func (g *generator) build(programs []shader.Program, targets []shader.Target) (shader.Archive, error) {
	var (
		archive = shader.Archive{}
		mutex   sync.Mutex
		group   errgroup.Group
	)
	group.SetLimit(runtime.NumCPU())
	for _, p := range programs {
		for _, target := range targets {
			group.Go(func() error {
				image, err := g.compile(&p, target)
				if err != nil {
					return fmt.Errorf("%s: %w", p.Entry(target), err)
				}
				mutex.Lock()
				defer mutex.Unlock()
				archive[p.Entry(target)] = image
				return nil
			})
		}
	}
	return archive, group.Wait()
}
