package grammar

import (
	"bytes"
	"slices"

	"github.com/jacquard/jacquard/internal/tokenizer"
)

// ahead is the state after some guessed tokens. A round's guesses come one by one, so it keeps the last.
func (g *Guide) ahead(guessed []int32) State {
	if len(g.guessed) == 0 || len(guessed) < len(g.guessed) || !slices.Equal(guessed[:len(g.guessed)], g.guessed) {
		g.guessed, g.foreseen = g.guessed[:0], g.state
	}
	for _, token := range guessed[len(g.guessed):] {
		g.guessed, g.foreseen = append(g.guessed, token), g.from(g.foreseen, token)
	}
	return g.foreseen
}

// GoesOn reports whether a token keeps to the rule after some guessed ones, and leaves more to write.
func (g *Guide) GoesOn(guessed []int32, token int32) bool {
	state := g.from(g.ahead(guessed), token)
	return len(state) > 0 && !state.mustEnd()
}

// Forced is the longest token of the bytes that must follow some guessed tokens, if any must.
// Unless it is sure, it reaches their end, so a token with more after them may take its place.
func (g *Guide) Forced(guessed []int32) (token int32, sure, ok bool) {
	state, text := g.ahead(guessed), make([]byte, 0, 32)
	for len(text) < g.words.Longest && !state.MayEnd() {
		b, only := state.onlyByte()
		if !only {
			break
		}
		if g.markers.has(b) && len(text) == 0 {
			return g.markers[b-firstMarker].ID, true, true
		}
		state, text = state.Read(b), append(text, b)
	}
	for n := len(text); n > 0; n-- {
		i, found := slices.BinarySearchFunc(g.words.Entries, text[:n], func(e tokenizer.Entry, piece []byte) int {
			return bytes.Compare(g.words.Piece(e.ID), piece)
		})
		if found {
			return g.words.Entries[i].ID, n < len(text), true
		}
	}
	return 0, false, false
}

// onlyByte is the byte that the state takes, if it takes just one.
func (s State) onlyByte() (only byte, found bool) {
	if s.room() > 0 {
		return 0, false
	}
	var next State
	for b := range 256 {
		s.step(byte(b), &next)
		if len(next) == 0 {
			continue
		}
		if found {
			return 0, false
		}
		only, found = byte(b), true
	}
	return only, found
}
