package grammar

import (
	"slices"
	"strings"
)

// Rules read a marker's token as one byte from firstMarker on. UTF-8 has no use for those
// bytes, and where an ordinary token holds one, it is read as invalid, so no text can pass for a marker.
const firstMarker, invalid = 0xf7, 0xff

// MaxMarkers is how many of those bytes there are.
const MaxMarkers = invalid - firstMarker

// Marker is a token that divides a reply, such as </think>.
type Marker struct {
	ID   int32
	Text string
	// NeverText is for one that ends a string. It cannot also stand for its text within one.
	NeverText bool
}

// Markers is those of a reply's markers that the vocabulary has one token for: at most [MaxMarkers].
// The others are known by their text.
type Markers []Marker

// Spell returns a text as rules read it when each marker in it is written as its token.
func (m Markers) Spell(text string) string {
	for i, marker := range m {
		text = strings.ReplaceAll(text, marker.Text, string([]byte{firstMarker + byte(i)}))
	}
	return text
}

// Find returns the index of a token's marker, or -1.
func (m Markers) Find(token int32) int {
	return slices.IndexFunc(m, func(marker Marker) bool { return marker.ID == token })
}

// AppendToken appends what rules read of a token that has some piece.
func (m Markers) AppendToken(read []byte, token int32, piece []byte) []byte {
	if i := m.Find(token); i >= 0 {
		return append(read, firstMarker+byte(i))
	}
	for _, b := range piece {
		read = append(read, ordinary(b))
	}
	return read
}

func ordinary(b byte) byte {
	if b >= firstMarker {
		return invalid
	}
	return b
}

// AppendText appends what rules have read, with each marker as its text.
func (m Markers) AppendText(text []byte, read ...byte) []byte {
	for _, b := range read {
		if m.has(b) {
			text = append(text, m[b-firstMarker].Text...)
		} else {
			text = append(text, b)
		}
	}
	return text
}

// Resolve returns what rules have read, with each marker that may stand for its text as that text.
func (m Markers) Resolve(read []byte) string {
	text := make([]byte, 0, len(read))
	for _, b := range read {
		if m.mayBeText(b) {
			text = m.AppendText(text, b)
		} else {
			text = append(text, b)
		}
	}
	return string(text)
}

func (m Markers) mayBeText(b byte) bool { return m.has(b) && !m[b-firstMarker].NeverText }

func (m Markers) has(b byte) bool { return b >= firstMarker && int(b-firstMarker) < len(m) }

// Read is [State.Read], but where a marker has no place, as within a string, it may stand for its text.
func (m Markers) Read(s State, read ...byte) State {
	for _, b := range read {
		next := s.Read(b)
		if len(next) == 0 && m.mayBeText(b) {
			next = s.Read(m.AppendText(nil, b)...)
		}
		s = next
	}
	return s
}
