package tokenizer

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// Lexicon is the tokens that spell something, sorted by their pieces. That is
// a trie laid flat: tokens that share a prefix are neighbours. It is read only.
type Lexicon struct {
	Entries []Entry
	// Ends is the tokens that end a reply, which are not among the entries.
	Ends []int32
	// Piece gives any token's bytes.
	Piece func(id int32) []byte
	// Longest is the most bytes in a piece.
	Longest int
}

// Entry is a token in a [Lexicon].
type Entry struct {
	ID int32
	// Shared is how many bytes its piece has in common with the one before.
	Shared int32
	// Plain is how many characters the piece has, if all are whole and [IsPlain], and otherwise 0.
	Plain int32
}

// IsPlain reports whether a character means nothing within a JSON string, breaks no line and starts no marker.
func IsPlain(r rune) bool {
	return r >= ' ' && r != '"' && r != '\\' && r != '<' && r != '\u2028' && r != '\u2029'
}

// Lexicon sorts the vocabulary on first use.
func (t *Tokenizer) Lexicon() *Lexicon { return t.lexicon() }

// Marker returns the token that has this text, unless there is none or it ends a reply.
func (t *Tokenizer) Marker(text string) (id int32, ok bool) {
	id, ok = t.ids.find([]byte(text))
	return id, ok && !t.EndsGeneration(id)
}

// NewLexicon sorts the tokens from 0 to size.
func NewLexicon(size int, piece func(id int32) []byte, ends []int32) *Lexicon {
	l := &Lexicon{Piece: piece, Ends: ends, Entries: make([]Entry, 0, size)}
	for id := range int32(size) {
		if len(piece(id)) > 0 && !slices.Contains(ends, id) {
			l.Entries = append(l.Entries, Entry{ID: id})
		}
	}
	slices.SortFunc(l.Entries, func(a, b Entry) int { return bytes.Compare(piece(a.ID), piece(b.ID)) })
	var before []byte
	for i := range l.Entries {
		e := &l.Entries[i]
		text := piece(e.ID)
		for int(e.Shared) < min(len(text), len(before)) && text[e.Shared] == before[e.Shared] {
			e.Shared++
		}
		if utf8.Valid(text) && !bytes.ContainsFunc(text, func(r rune) bool { return !IsPlain(r) }) {
			e.Plain = int32(utf8.RuneCount(text))
		}
		before, l.Longest = text, max(l.Longest, len(text))
	}
	return l
}
