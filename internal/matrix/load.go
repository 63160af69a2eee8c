package matrix

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// loader builds a Matrix from one source after another.
type loader struct {
	report
	// kind is that of the source being read, and overlay its number if it is one.
	kind    Kind
	overlay int
	// inheriting says that the source is another matrix, of which only some blocks are read.
	inheriting bool
	// lost holds the names of blocks that had syntax errors.
	lost map[string]bool
	// links resolve names once every source has declared its own.
	links []func()
	// needs holds each feature's "needs" as they were written.
	needs  map[*Feature][]word
	groups table[*group]
	// bounds holds those that have a name, for features to share.
	bounds table[map[string]float64]
	// records holds the evidence of each feature that has cited some.
	records map[string]*records
}

func newLoader(sources []Source) *loader {
	m := &Matrix{
		sources: slices.Clone(sources),
		texts:   map[string][]byte{},
		aliases: map[string]*Feature{},
		marks:   map[markKey][]mark{},
		cited:   map[string]map[string]Evidence{},
	}
	return &loader{report: report{m: m}, lost: map[string]bool{}, needs: map[*Feature][]word{}, records: map[string]*records{}}
}

// Load reads a matrix, then the blocks of plugins, then overlays from the weakest
// to the strongest. If anything is wrong, the error is a Problems that lists it all.
func Load(sources ...Source) (*Matrix, error) {
	l := newLoader(sources)
	for i, source := range sources {
		source.Name = l.unusedName(source.Name)
		l.m.sources[i] = source
		l.kind = source.Kind
		if l.kind == Overlay {
			l.overlay++
		}
		if !l.read(source) {
			// What follows would be blamed for the names that this source holds.
			return nil, l.sorted()
		}
		if source.inherits != nil {
			l.inherit(*source.inherits)
		}
		if source.Kind == Base && (source.Builtin || source.inherits != nil) {
			l.addProfiles()
		}
	}
	l.linkGroups()
	l.link()
	l.linkNeeds()
	if len(l.problems) > 0 {
		return nil, l.sorted()
	}
	return l.m, nil
}

// link runs the links that wait. One that reads evidence adds more.
func (l *loader) link() {
	for len(l.links) > 0 {
		link := l.links[0]
		l.links = l.links[1:]
		link()
	}
}

// unusedName tells a file apart from a built-in one of the same name.
func (l *loader) unusedName(name string) string {
	for len(l.m.texts[name]) > 0 {
		name = "./" + name
	}
	return name
}

// ReadFile stops just past MaxBytes, so that Load can refuse a larger file, or an endless one, that nobody has held.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	return data, errors.Join(err, f.Close())
}

// openFile parses a source, or returns nil if it is not text of a fit size.
func (l *loader) openFile(source Source) *body {
	file := hcl.Range{Filename: source.Name}
	if len(source.Text) > MaxBytes {
		l.fail(file, "File too large", fmt.Sprintf("The limit for a matrix or an overlay is %d MiB.", MaxBytes>>20))
		return nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), source.Text)
	if err != nil || bytes.IndexByte(text[:min(2, len(text))], 0) >= 0 {
		l.fail(file, "Unreadable text", "Save it as UTF-8, or as UTF-16 with a byte order mark.")
		return nil
	}
	// Text that was copied from a web page is often indented with no-break spaces.
	l.m.texts[source.Name] = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(text)))
	file.Start = hcl.InitialPos
	return l.open(l.parse(source), file)
}

// read adds one source, and reports whether it could be read at all.
func (l *loader) read(source Source) bool {
	before := len(l.problems)
	b := l.openFile(source)
	if b == nil {
		return false
	}
	format := 0
	if b.get("format", &format) && (format < FirstFormat || format > Format) {
		l.problems = l.problems[:before]
		l.fail(b.attributes["format"].Expr.Range(), fmt.Sprintf("Unsupported format %d", format),
			fmt.Sprintf("This build reads formats %d to %d. A higher number needs a newer Jacquard.", FirstFormat, Format))
		return false
	}
	if l.kind == Base && len(l.problems) == before {
		b.require("format", fmt.Sprint(Format))
		l.m.format = format
	}
	b.named("vendor", l.vendor)
	b.named("instruction_set", l.instructionSet)
	b.named("family", l.family)
	b.named("device_class", l.class)
	b.named("model_type", l.modelType)
	b.named("profile", l.profile)
	b.named("backend", l.backend)
	if l.kind == Base {
		b.named("bounds", l.namedBounds)
	}
	b.named("feature", l.feature)
	// A plugin decides nothing for features other than its own.
	if l.kind != Plugin {
		b.named("group", l.group)
		b.named("settings", l.settings)
		b.named("guard", l.guard)
	}
	b.close()
	return true
}

// missing reports a reference to a name that nothing declares.
func (l *loader) missing(kind string, name word, choices ...[]string) {
	if !l.lost[name.text] {
		l.unknown(name.at, kind, name.text, choices...)
	}
}

func (l *loader) class(name string, b *body) {
	l.condition(&l.m.classes, name, b, "device", `device.vendor == "amd"`)
	// An overlay may be older than a family of processors, and its own rules go on meaning its class.
	if l.kind != Overlay || !l.m.families.byName[name].listsChips() {
		l.notAFamily(name, b.at)
	}
}

func (l *loader) notAFamily(name string, at hcl.Range) {
	l.links = append(l.links, func() {
		if f, taken := l.m.families.byName[name]; taken {
			l.fail(at, fmt.Sprintf("%q is also a family", name), "See "+where(f.at)+". Rename one of the two.")
		}
	})
}

func (l *loader) modelType(name string, b *body) {
	l.condition(&l.m.modelTypes, name, b, "model", "model.experts > 0")
}

// condition reads a named condition on one kind of fact.
func (l *loader) condition(into *table[*cond], name string, b *body, root, example string) {
	b.require("when", example)
	b.get("summary", new(string))
	group := &cond{op: opGroup, text: name, kids: l.clauses(b.expression("when"), root)}
	if l.kind != Plugin || !into.has(name) {
		into.set(name, group)
	}
}
