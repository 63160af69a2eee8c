package tokenizer

import (
	"slices"
	"sort"
	"strings"
	"unicode"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/plugin"
)

// special is a token that is matched in the raw text, before any other step.
type special struct {
	text                  string
	id                    int32
	stripLeft, stripRight bool // it swallows the white space on that side
}

// specials is sorted by text, so those that share a prefix are neighbours.
type specials struct {
	sorted  []special
	starts  [256]bool
	isSpace func(rune) bool
}

func (t *Tokenizer) findSpecials(md plugin.Metadata) specials {
	left, right := idSet(md, keyStripLeftIDs), idSet(md, keyStripRightIDs)
	// Phi-3's files do not record that its markers swallow white space.
	name, _ := md.String("general.name")
	name = strings.ToLower(name)
	phi3 := !t.imported && (strings.Contains(name, "phi-3") || strings.Contains(name, "phi3"))

	s := specials{isSpace: unicode.IsSpace}
	if !t.imported {
		s.isSpace = func(r rune) bool { return r <= ' ' && unicode.IsSpace(r) }
	}
	for id, kind := range t.types {
		text := t.tokens[id]
		if text == "" || kind != typeControl && kind != typeUserDefined && kind != typeUnknown {
			continue
		}
		s.starts[text[0]] = true
		s.sorted = append(s.sorted, special{
			text: text, id: int32(id), stripLeft: left[id],
			stripRight: right[id] || phi3 && text != "<unk>" && text != "<s>" && text != "<|endoftext|>",
		})
	}
	slices.SortFunc(s.sorted, func(a, b special) int { return strings.Compare(a.text, b.text) })
	return s
}

func idSet(md plugin.Metadata, key string) map[int]bool {
	ids, _ := md.Ints(key)
	return lo.SliceToMap(ids, func(id int) (int, bool) { return id, true })
}

// cut splits text around the first special token that is allowed, given the text from there on. If there is none, id is none.
func (s *specials) cut(text string, allowed func(found *special, rest string) bool) (before string, id int32, after string) {
	at, found := s.first(text, allowed)
	if found == nil {
		return text, none, ""
	}
	before, after = text[:at], text[at+len(found.text):]
	if found.stripLeft {
		before = strings.TrimRightFunc(before, s.isSpace)
	}
	if found.stripRight {
		after = strings.TrimLeftFunc(after, s.isSpace)
	}
	return before, found.id, after
}

func (s *specials) first(text string, allowed func(*special, string) bool) (at int, found *special) {
	for i := range len(text) {
		if !s.starts[text[i]] {
			continue
		}
		if found := s.longestPrefix(text[i:], allowed); found != nil {
			return i, found
		}
	}
	return len(text), nil
}

// longestPrefix narrows the sorted list one byte at a time, as one walks a trie.
func (s *specials) longestPrefix(text string, allowed func(*special, string) bool) (longest *special) {
	rest := s.sorted
	for depth := 0; depth < len(text) && len(rest) > 0; depth++ {
		rest = rest[sort.Search(len(rest), func(i int) bool { return rest[i].text[depth] >= text[depth] }):]
		rest = rest[:sort.Search(len(rest), func(i int) bool { return rest[i].text[depth] > text[depth] })]
		for ; len(rest) > 0 && len(rest[0].text) == depth+1; rest = rest[1:] {
			if allowed(&rest[0], text) {
				longest = &rest[0]
			}
		}
	}
	return longest
}
