package matrixedit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
)

// Save records findings in the file at path, which is to be sources[target]: all of them, or none.
//
// Evidence is written first, and only ever added under new names. So the matrix's one
// rename makes the whole change, and a crash before it leaves records that nothing cites.
func Save(ctx context.Context, path string, sources []matrix.Source, target int, registry *plugin.Registry, findings []Finding) ([]Recorded, error) {
	var written []Recorded
	var undo []func() error
	err := atomicfile.Update(path, func(text []byte) ([]byte, error) {
		sources = slices.Clone(sources)
		sources[target] = sources[target].File(path, text)
		read, evidence := map[string][]byte{}, map[string][]byte{}
		sources[target].Evidence = remember(sources[target].Evidence, read)
		for _, f := range findings {
			edited, recorded, err := Record(sources, target, registry, f)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", f.Feature, err)
			}
			sources[target].Text, written = edited, append(written, recorded)
			if file := recorded.evidence; file.Name != "" {
				sources[target].Evidence = withFile(sources[target].Evidence, file)
				evidence[file.Name] = file.Text
			}
		}
		for _, name := range slices.Sorted(maps.Keys(evidence)) {
			restore, err := replaceFile(name, read[name], evidence[name])
			if err != nil {
				return nil, err
			}
			undo = append(undo, restore)
		}
		return sources[target].Text, ctx.Err()
	})
	if err == nil {
		return written, nil
	}
	for _, restore := range slices.Backward(undo) {
		err = errors.Join(err, restore())
	}
	return nil, err
}

// replaceFile writes a file, and its folder if need be, and returns the way back.
func replaceFile(path string, before, text []byte) (restore func() error, err error) {
	folder := filepath.Dir(path)
	// If the folder cannot be made, the write says why.
	madeFolder := os.Mkdir(folder, 0o755) == nil
	err = atomicfile.Update(path, func(old []byte) ([]byte, error) {
		// The lock on one matrix does not hold off the writer of another beside it.
		if !bytes.Equal(old, before) {
			return nil, fmt.Errorf("%s was changed meanwhile", path)
		}
		return text, nil
	})
	return func() error {
		if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, text) {
			// Another writer has built on it.
			return err
		}
		switch {
		case before != nil:
			return atomicfile.Update(path, func([]byte) ([]byte, error) { return before, nil })
		case madeFolder:
			return errors.Join(os.Remove(path), os.Remove(folder))
		}
		return os.Remove(path)
	}, err
}

// remember notes the text that the first of a feature's files had when it was first read.
func remember(files matrix.EvidenceFiles, texts map[string][]byte) matrix.EvidenceFiles {
	return func(feature string) ([]matrix.Source, error) {
		found, err := files.Of(feature)
		if len(found) > 0 && !lo.HasKey(texts, found[0].Name) {
			texts[found[0].Name] = found[0].Text
		}
		return found, err
	}
}

// withFile gives one of the files a text that is not on the disk yet.
func withFile(files matrix.EvidenceFiles, edited matrix.Source) matrix.EvidenceFiles {
	return func(feature string) ([]matrix.Source, error) {
		found, err := files.Of(feature)
		if len(found) > 0 && found[0].Name == edited.Name {
			found[0] = edited
		}
		return found, err
	}
}

// addEvidence returns the first of a feature's files with a record added, and the name to cite it by.
// A name is never used for a second measurement, so every earlier matrix still finds its own.
func addEvidence(files matrix.EvidenceFiles, feature string, e matrix.Evidence) (file matrix.Source, name string, err error) {
	found, err := files.Of(feature)
	if err != nil {
		return file, "", err
	}
	if len(found) == 0 || found[0].Builtin {
		return file, "", errors.New("the matrix has no folder for its evidence")
	}
	var taken []string
	for _, source := range found {
		names, err := matrix.EvidenceNames(source)
		if err != nil {
			return file, "", err
		}
		taken = append(taken, names...)
	}
	const room = 48 // of the 64 letters that a name may have
	file, stem := found[0], strings.TrimSuffix(e.Family[:min(len(e.Family), room)]+"_"+e.Date, "_")
	name = stem
	for n := 2; slices.Contains(taken, name); n++ {
		if bytes.Contains(file.Text, []byte(spellRecord(name, e))) {
			return file, name, nil
		}
		name = fmt.Sprintf("%s_%d", stem, n)
	}
	if len(bytes.TrimSpace(file.Text)) == 0 {
		file.Text = []byte(spellRecord(name, e))
		return file, name, nil
	}
	file.Text, err = splice(file.Text, func(d document) (document, error) { return d.append(spellRecord(name, e)), nil })
	return file, name, err
}
