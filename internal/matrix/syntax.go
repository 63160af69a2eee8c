package matrix

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// HCL's parser holds a whole input as tokens of 96 bytes each, and goes quiet
// after its first error. So it is given one statement at a time: an argument, a
// block on one line, or the first line of a longer block.
const (
	windowBytes = 1 << 10
	// The lexer reads to the end of its input for each comment that is not closed.
	maxOpenComments = 64
)

var (
	unindentedLine = regexp.MustCompile(`\n[A-Za-z]`)
	blockHeader    = regexp.MustCompile(`^\s*\w+\s+"([\w.-]+)`)
)

type splitter struct {
	*loader
	name string
	text []byte
	// next is where the first statement that has not been parsed begins.
	next hcl.Pos
	file *hclsyntax.Body
	// open lists the blocks that the next statement is in, the outermost first.
	open []*hclsyntax.Block
	// The outermost statement began at this offset, and after this many problems.
	began, known int
}

// parse returns a source without those of its blocks that have syntax errors.
func (l *loader) parse(source Source) *hclsyntax.Body {
	name := source.Name
	// The program's own text is read at every start, and needs no guarding against.
	if source.Builtin {
		file, diagnostics := hclsyntax.ParseConfig(l.m.texts[name], name, hcl.InitialPos)
		if body, ok := file.Body.(*hclsyntax.Body); ok && !diagnostics.HasErrors() {
			return body
		}
	}
	s := splitter{loader: l, name: name, text: l.m.texts[name], next: hcl.InitialPos, known: len(l.problems)}
	s.file = &hclsyntax.Body{Attributes: hclsyntax.Attributes{}}
	for window := windowBytes; s.next.Byte < len(s.text) && !l.full(); {
		from := s.next.Byte
		s.scan(min(len(s.text), from+window))
		if s.next.Byte == from {
			window *= 2
		} else {
			window = windowBytes
		}
	}
	if len(s.open) > 0 && len(l.problems) == s.known {
		s.fail(s.open[0].OpenBraceRange, "Unclosed {", `The file ends inside this block. Look for a missing "}" in it.`)
	}
	s.finish(len(s.text))
	return s.file
}

// scan parses the statements that lie whole between s.next and end.
func (s *splitter) scan(end int) {
	window, last := s.text[s.next.Byte:end], end == len(s.text)
	if bytes.Count(window[bytes.LastIndex(window, []byte("*/"))+1:], []byte("/*")) > maxOpenComments {
		if last {
			s.fail(hcl.Range{Filename: s.name, Start: s.next}, "Unclosed comments", `Close each "/*" below with "*/".`)
			s.next.Byte = end
		}
		return
	}
	// The parser finds the lexer's errors again.
	tokens, _ := hclsyntax.LexConfig(window, s.name, s.next)
	g := limitChecker{depth: len(s.open)}
	for _, t := range tokens {
		cutComment := t.Type == hclsyntax.TokenSlash && bytes.HasPrefix(s.text[t.Range.Start.Byte:], []byte("/*"))
		if s.full() || !last && (cutComment || t.Range.End.Byte >= end) {
			return
		}
		if at, summary, detail := g.take(t); summary != "" {
			s.fail(at, summary, detail)
			s.skip(t.Range.Start)
			return
		}
		if endsLine(t) && (len(g.open) == 0 || g.opensBlock()) {
			s.statement(&g, t.Range.End.Byte)
			s.next, g = t.Range.End, limitChecker{depth: len(s.open), open: g.open[:0]}
		}
	}
	s.next.Byte = len(s.text)
}

func (s *splitter) statement(g *limitChecker, end int) {
	source := s.text[s.next.Byte:end]
	switch {
	case g.words == 0:
	case g.closesBlock():
		s.open = s.open[:len(s.open)-1]
	case g.opensBlock():
		// A header that cannot be read still has lines that can be checked.
		block := &hclsyntax.Block{Body: &hclsyntax.Body{}}
		if blocks := s.add(slices.Concat(source, []byte("}"))); len(blocks) > 0 {
			block = blocks[0]
		}
		block.Body.Attributes = hclsyntax.Attributes{}
		s.open = append(s.open, block)
	default:
		s.add(source)
	}
	if len(s.open) == 0 {
		s.finish(end)
	}
}

// add parses a statement into the innermost open block.
func (s *splitter) add(source []byte) []*hclsyntax.Block {
	file, diagnostics := hclsyntax.ParseConfig(source, s.name, s.next)
	for _, d := range diagnostics {
		at := hcl.Range{Filename: s.name, Start: s.next}
		if d.Subject != nil {
			at = *d.Subject
		}
		s.fail(at, d.Summary, d.Detail)
	}
	parsed, ok := file.Body.(*hclsyntax.Body)
	if !ok || diagnostics.HasErrors() {
		return nil
	}
	into := s.file
	if len(s.open) > 0 {
		into = s.open[len(s.open)-1].Body
	}
	into.Blocks = append(into.Blocks, parsed.Blocks...)
	for name, a := range parsed.Attributes {
		// Arguments are told apart by position here, and by name when they are read.
		into.Attributes[fmt.Sprint(name, " ", a.NameRange.Start.Byte)] = a
	}
	return parsed.Blocks
}

// finish ends an outermost statement. A broken block is dropped and its name
// noted, so that neither its gaps nor its uses are reported too.
func (s *splitter) finish(end int) {
	if len(s.problems) > s.known {
		if n := len(s.file.Blocks) - 1; n >= 0 && s.file.Blocks[n].TypeRange.Start.Byte >= s.began {
			s.file.Blocks = s.file.Blocks[:n]
		}
		if header := blockHeader.FindSubmatch(s.text[s.began:end]); header != nil {
			s.lost[strings.ToLower(string(header[1]))] = true
		}
	}
	s.open, s.began, s.known = nil, end, len(s.problems)
}

// skip gives up on the outermost statement, and goes on at the next line that is not indented.
func (s *splitter) skip(from hcl.Pos) {
	rest := s.text[from.Byte:]
	if found := unindentedLine.FindIndex(rest); found != nil {
		rest = rest[:found[0]+1]
	}
	s.next = hcl.Pos{Byte: from.Byte + len(rest), Line: from.Line + bytes.Count(rest, []byte("\n")), Column: 1}
	s.finish(s.next.Byte)
}
