// Package matrixedit adds and replaces blocks of a matrix or an overlay, and leaves every
// other character of it as it was.
package matrixedit

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/samber/lo"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/jacquard/jacquard/internal/matrix"
)

// hclwrite spells the new blocks, but it would lay the whole file out afresh, so
// they are spliced into the text.

// document is source that matrix.Load has accepted, and so is safe to parse.
type document []byte

// splice edits a file as UTF-8, and gives it back with the byte order mark and the line endings that it had.
// Bytes that are not UTF-8, as in a comment from an old editor, pass through.
func splice(stored []byte, edit func(document) (document, error)) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), stored)
	if err != nil {
		return nil, err
	}
	d := document(lineEnd.ReplaceAll(text, []byte("\n")))
	if strings.TrimSpace(string(text)) == "" {
		d = fmt.Appendf(nil, "format = %d\n", matrix.FirstFormat)
	}
	if d, err = edit(d); err != nil {
		return nil, err
	}
	if first := lineEnd.Find(text); first != nil {
		d = bytes.ReplaceAll(d, []byte("\n"), first)
	}
	for mark, marked := range byteOrderMarks {
		if bytes.HasPrefix(stored, []byte(mark)) {
			return marked.NewEncoder().Bytes(d)
		}
	}
	return d, nil
}

var (
	lineEnd        = regexp.MustCompile(`\r\n?|\n`)
	byteOrderMarks = map[string]encoding.Encoding{
		"\xef\xbb\xbf": unicode.UTF8BOM,
		"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	}
)

func (d document) blocks() ([]*hclsyntax.Block, error) {
	// Load reads a no-break space as a blank. Two keep the offsets.
	file, diagnostics := hclsyntax.ParseConfig(bytes.ReplaceAll(d, []byte("\u00a0"), []byte("  ")), "", hcl.InitialPos)
	body, ok := file.Body.(*hclsyntax.Body)
	if !ok || diagnostics.HasErrors() {
		return nil, fmt.Errorf("cannot edit the file: %w", diagnostics)
	}
	return body.Blocks, nil
}

func spell(block *hclwrite.Block) string {
	return string(hclwrite.Format(block.BuildTokens(nil).Bytes()))
}

func (d document) insert(at int, text string) document {
	return slices.Concat(d[:at], []byte(text), d[at:])
}

func (d document) append(text string) document {
	lead := lo.Ternary(bytes.HasSuffix(d, []byte("\n")), "\n", "\n\n")
	return d.insert(len(d), lead+text)
}

func (d document) lineStart(at int) int { return bytes.LastIndexByte(d[:at], '\n') + 1 }

// above returns the start of the comment lines that stand directly over a position.
func (d document) above(at int) int {
	at = d.lineStart(at)
	for at > 0 {
		previous := d.lineStart(at - 1)
		line := bytes.TrimSpace(d[previous:at])
		if !bytes.HasPrefix(line, []byte("#")) && !bytes.HasPrefix(line, []byte("//")) {
			break
		}
		at = previous
	}
	return at
}

// addFamily puts a family after the last one, or else ahead of the features.
func (d document) addFamily(family string) (document, error) {
	blocks, err := d.blocks()
	if err != nil {
		return nil, err
	}
	if last, _, ok := lo.FindLastIndexOf(blocks, isA("family")); ok {
		end := last.CloseBraceRange.End.Byte
		if rest := bytes.IndexByte(d[end:], '\n'); rest >= 0 {
			return d.insert(end+rest+1, "\n"+family), nil
		}
	} else if first, ok := lo.Find(blocks, isA("feature")); ok {
		return d.insert(d.above(first.TypeRange.Start.Byte), family+"\n"), nil
	}
	return d.append(family), nil
}

// copyPluginBlocks copies into a matrix the block that a plugin brings for a feature. A block
// of the matrix's own would take its place, and so lose its parameters and rules.
func (d document) copyPluginBlocks(sources []matrix.Source, names []string) document {
	find := func(d document) (*hclsyntax.Block, bool) {
		blocks, _ := d.blocks() // the edit that follows reports a failure
		return lo.Find(blocks, isNamed("feature", names...))
	}
	if _, known := find(d); known {
		return d
	}
	for _, source := range sources {
		if source.Kind != matrix.Plugin {
			continue
		}
		if block, ok := find(source.Text); ok {
			return d.append(string(hclwrite.Format(block.Range().SliceBytes(source.Text))) + "\n")
		}
	}
	return d
}

// addRule puts a rule ahead of the first of a feature's that goesBefore accepts, or
// else last. The block, which is of that kind, goes by any of the names.
func (d document) addRule(kind string, names []string, rule string, goesBefore func(*hclsyntax.Block) bool) (document, error) {
	blocks, err := d.blocks()
	if err != nil {
		return nil, err
	}
	feature, ok := lo.Find(blocks, isNamed(kind, names...))
	if !ok {
		return d.append(fmt.Sprintf("%s %q {\n%s}\n", kind, names[0], indented(rule, "  "))), nil
	}
	if first, ok := lo.Find(feature.Body.Blocks, goesBefore); ok {
		start := first.TypeRange.Start.Byte
		return d.insert(d.above(start), indented(rule, d.indentation(start))), nil
	}
	opening, closing := feature.OpenBraceRange, feature.CloseBraceRange
	if opening.Start.Line != closing.Start.Line {
		return d.insert(d.lineStart(closing.Start.Byte), indented(rule, "  ")), nil
	}
	// A block on one line cannot hold another.
	inside := strings.TrimSpace(string(d[opening.End.Byte:closing.Start.Byte]))
	body := "\n" + indented(strings.TrimPrefix(inside+"\n", "\n")+rule, "  ")
	return slices.Concat(d[:opening.End.Byte], []byte(body), d[closing.Start.Byte:]), nil
}

func (d document) indentation(at int) string {
	line := string(d[d.lineStart(at):at])
	return strings.TrimSuffix(line, strings.TrimLeft(line, " \t"))
}

func isA(kind string) func(*hclsyntax.Block) bool {
	return func(b *hclsyntax.Block) bool { return strings.EqualFold(b.Type, kind) }
}

func isNamed(kind string, names ...string) func(*hclsyntax.Block) bool {
	return func(b *hclsyntax.Block) bool {
		return isA(kind)(b) && slices.Contains(names, strings.ToLower(strings.TrimSpace(b.Labels[0])))
	}
}

// indented moves a block one level in, where unit is the file's own level.
func indented(block, unit string) string {
	var b strings.Builder
	for line := range strings.Lines(block) {
		inner, nested := strings.CutPrefix(line, "  ")
		b.WriteString(unit + lo.Ternary(nested, unit, "") + inner)
	}
	return b.String()
}
