package tokenizer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// charMap is SentencePiece's precompiled normaliser: a double-array trie of texts, whose
// leaves point into a list of replacements that each end with a zero. Its zero value changes nothing.
type charMap struct {
	units        []uint32
	replacements []byte
}

func parseCharMap(data []byte) (charMap, error) {
	if len(data) == 0 {
		return charMap{}, nil
	}
	if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > uint64(len(data)-4) {
		return charMap{}, errors.New("its character map is cut short")
	}
	size := int(binary.LittleEndian.Uint32(data))
	m := charMap{units: make([]uint32, size/4), replacements: bytes.Clone(data[4+size:])}
	for i := range m.units {
		m.units[i] = binary.LittleEndian.Uint32(data[4+4*i:])
	}
	const longestReplacement = 255 // NFKC's is 33
	for replacement := range bytes.SplitSeq(m.replacements, []byte{0}) {
		if len(replacement) > longestReplacement {
			return charMap{}, errors.New("its character map has a replacement without an end")
		}
	}
	return m, nil
}

// The fields of a unit.
const (
	unitIsLeaf  = 1 << 31
	unitHasLeaf = 1 << 8
	unitIsFar   = 1 << 9 // its offset counts in 256s
)

func (m *charMap) unit(at uint32) uint32 {
	if uint64(at) >= uint64(len(m.units)) {
		return unitIsLeaf | 0x7fffffff // matches no byte, and points at no replacement
	}
	return m.units[at]
}

func childrenOf(at, unit uint32) uint32 {
	if unit&unitIsFar != 0 {
		return at ^ unit>>10<<8
	}
	return at ^ unit>>10
}

// replacement returns that of the shortest start of text that has one.
func (m *charMap) replacement(text string) ([]byte, bool) {
	at := childrenOf(0, m.unit(0))
	for i := 0; i < len(text) && text[i] != 0; i++ {
		at ^= uint32(text[i])
		unit := m.unit(at)
		if unit&(unitIsLeaf|0xff) != uint32(text[i]) {
			break
		}
		if at = childrenOf(at, unit); unit&unitHasLeaf != 0 {
			start := min(int(m.unit(at)&^unitIsLeaf), len(m.replacements))
			replacement, _, ended := bytes.Cut(m.replacements[start:], []byte{0})
			return replacement, ended
		}
	}
	return nil, false
}

// appendNext appends the normal form of the first grapheme of text, and returns what follows it.
//
// It reads the map as Hugging Face's library does, since embedding models are trained through that: a short grapheme
// is replaced whole if its start is in the map, and any other goes character by character.
func (m *charMap) appendNext(dst []byte, text string) (_ []byte, rest string) {
	const short = 5
	grapheme, rest := text[:1], text[1:]
	if text[0] >= utf8.RuneSelf || text[0] == '\r' || rest != "" && rest[0] >= utf8.RuneSelf {
		grapheme, rest, _, _ = uniseg.FirstGraphemeClusterInString(text, -1)
	}
	if len(grapheme) <= short {
		if replacement, ok := m.replacement(grapheme); ok {
			return append(dst, replacement...), rest
		}
	}
	for _, r := range grapheme {
		if replacement, ok := m.replacement(string(r)); ok {
			dst = append(dst, replacement...)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst, rest
}
