package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"

	"github.com/samber/lo"
)

// A large model is split into NAME-00001-of-00003.gguf and so on. Each part is a
// GGUF file with these keys; the first has the model's metadata as well.
const (
	splitIndexKey   = "split.no"
	splitCountKey   = "split.count"
	splitTensorsKey = "split.tensors.count"
)

var partName = regexp.MustCompile(`(?is)^(.*-)\d{5}(-of-(\d{5})\.gguf)$`)

// FirstPart returns the path of the first part of the model that path belongs to,
// going by its name alone. For a model in one file that is path itself.
func FirstPart(path string) string { return partPath(path, 0) }

// Parts returns the paths that a name gives to the parts of its model, in order.
func Parts(path string) []string {
	count := 1
	if m := partName.FindStringSubmatch(path); m != nil {
		count, _ = strconv.Atoi(m[3]) // five digits always parse
	}
	return lo.Times(max(count, 1), func(i int) string { return partPath(path, i) })
}

func partPath(path string, index int) string {
	if m := partName.FindStringSubmatch(path); m != nil {
		return fmt.Sprintf("%s%05d%s", m[1], index+1, m[2])
	}
	return path
}

// openParts fills f.parts, also with those that it opened before an error.
func (f *File) openParts(path string) error {
	named, err := openPart(path)
	if err != nil {
		return err
	}
	count, _ := named.metadata.Int(splitCountKey)
	if count <= 1 {
		f.parts = []*part{named}
		return nil
	}
	if err := named.region.Close(); err != nil {
		return err
	}
	if !partName.MatchString(path) {
		return named.blame(fmt.Errorf("this is one of the %d parts of a split model, and its name no longer leads to the others; "+
			"name them NAME-00001-of-%05d.gguf and so on", count, count))
	}

	tensors := 0
	for i := range count {
		p, err := openPart(partPath(path, i))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the model is incomplete: part %d of %d, %s, is missing; put all its parts in one folder",
				i+1, count, partPath(path, i))
		} else if err != nil {
			return err
		}
		f.parts = append(f.parts, p)
		index, _ := p.metadata.Int(splitIndexKey)
		if of, _ := p.metadata.Int(splitCountKey); index != i || of != count {
			return p.blame(fmt.Errorf("this should be part %d of %d, but says it is part %d of %d; fetch the parts again",
				i+1, count, index+1, of))
		}
		tensors += len(p.tensors)
	}
	if want, given := f.parts[0].metadata.Int(splitTensorsKey); given && want != tensors {
		return named.blame(fmt.Errorf("the parts hold %d tensors where the model has %d, so they are not of one split; fetch them again",
			tensors, want))
	}
	return nil
}
