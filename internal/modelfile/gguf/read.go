package gguf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/zeros"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// File is an open model: one file, or all the parts of a split one. Its metadata
// outlives Close; the rows of its weights do not.
type File struct {
	plugin.File
	parts []*part
}

// part is one file on the disk.
type part struct {
	*header
	path   string
	region *mmap.Region
}

// Open maps a model and checks its structure. Of the tensor data it reads only the end
// of each part. A split model may be named by any of its parts.
func Open(path string) (*File, error) { return open(path, true) }

// OpenHeader is Open for a file whose tensor data may be missing or cut short.
// Asking for rows that are not there is an error.
func OpenHeader(path string) (*File, error) { return open(path, false) }

// Regions lists the mapped files.
func (f *File) Regions() []*mmap.Region {
	return lo.Map(f.parts, func(p *part, _ int) *mmap.Region { return p.region })
}

// Close unmaps the model.
func (f *File) Close() error {
	var errs []error
	for _, p := range f.parts {
		errs = append(errs, p.region.Close())
	}
	return errors.Join(errs...)
}

func open(path string, needData bool) (*File, error) {
	f := &File{}
	err := f.openParts(path)
	if err == nil {
		f.Metadata = f.parts[0].metadata
		f.Weights, err = weights(f.parts, needData)
	}
	if err == nil && needData {
		err = f.checkTails()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *File) checkTails() error {
	rest := f.Weights
	for _, p := range f.parts {
		own := slices.SortedFunc(slices.Values(rest[:len(p.tensors)]), func(a, b *graph.Weight) int {
			return cmp.Compare(a.Source.(mmap.Rows).Offset, b.Source.(mmap.Rows).Offset)
		})
		if err := zeros.CheckTail(own); err != nil {
			return p.blame(err)
		}
		rest = rest[len(own):]
	}
	return nil
}

func openPart(path string) (*part, error) {
	region, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	p := &part{path: path, region: region}
	err = mmap.Guard(func() (err error) {
		p.header, err = parse(region.Bytes())
		return err
	})
	if err != nil {
		return nil, errors.Join(p.blame(zeros.Explain(region.Bytes(), err)), region.Close())
	}
	region.Release(0, p.dataStart)
	return p, nil
}

func (p *part) blame(err error) error { return fmt.Errorf("%s: %w", p.path, err) }

// blameTable is blame for a fault in the table of tensors, where zeros read as entries with no name.
func (p *part) blameTable(err error) error {
	if p.region != nil && p.tensors[len(p.tensors)-1].name == "" {
		err = zeros.Explain(p.region.Bytes(), err)
	}
	return p.blame(err)
}

func weights(parts []*part, needData bool) ([]*graph.Weight, error) {
	ids, err := chooseNumbering(parts, needData)
	if err != nil {
		return nil, err
	}
	var all []*graph.Weight
	seen := map[string]bool{}
	for _, p := range parts {
		for _, t := range p.tensors {
			if seen[t.name] {
				return nil, p.blameTable(damaged("tensor %.80q appears twice", t.name))
			}
			seen[t.name] = true
			w, err := p.weight(t, ids, needData)
			if err != nil {
				return nil, p.blameTable(err)
			}
			all = append(all, w)
		}
	}
	return all, nil
}

// chooseNumbering hears the last tensor of each part after all the others, because
// its room is wrong if the file was cut short.
func chooseNumbering(parts []*part, needData bool) (numbering, error) {
	ids := numbering{}
	for _, last := range []bool{false, true} {
		for _, p := range parts {
			for _, t := range p.tensors {
				if t.last != last {
					continue
				}
				if err := ids.observe(t, p.alignment); err != nil && (needData || !last) {
					return nil, p.blameTable(err)
				}
			}
		}
	}
	return ids, nil
}

func (p *part) weight(t *tensor, ids numbering, needData bool) (*graph.Weight, error) {
	typ, err := ids.typeOf(t)
	if err != nil {
		return nil, err
	}
	w := &graph.Weight{Name: t.name, Type: typ, Shape: t.shape}
	switch missing := w.Bytes() - t.room; {
	case w.Cols()%typ.BlockValues() != 0:
		return nil, damaged("tensor %.80q has rows of %d values, and %s needs a multiple of %d",
			t.name, w.Cols(), typ, typ.BlockValues())
	case missing > 0 && !t.last:
		// Tensors that shared bytes could also claim far more memory than the file has.
		return nil, damaged("tensor %.80q overlaps the next one", t.name)
	case missing > 0 && needData:
		return nil, incomplete("it lacks the last %d bytes of its tensor data", missing)
	}
	w.Source = mmap.Rows{Region: p.region, Offset: p.dataStart + t.offset, RowBytes: w.RowBytes()}
	return w, nil
}
