package tokenizer

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/jacquard/jacquard/core/plugin"
)

// The values of keySpaces: what becomes of white space before a Unigram model sees it.
const (
	spacesSplit     = "split"     // it only parts words
	spacesCollapsed = "collapsed" // a run of spaces is one
	spacesTrimmed   = "trimmed"   // the same, and none is left at the end
	spacesKept      = "kept"
)

// unigram is XLM-RoBERTa's way: a text is normalised and cut before each space, and each
// word is spelled with the tokens whose scores have the highest sum.
type unigram struct {
	charMap
	spaces       string
	scores       []float32
	unknownScore float64
	// reach has the most bytes in a token that starts with two characters, by their hash. It saves most look-ups.
	reach [1 << reachBits]uint8
}

const reachBits = 18

func reachOf(first, second rune) uint32 {
	return (uint32(first)*0x9e3779b1 + uint32(second)) * 0x85ebca6b >> (32 - reachBits) //nolint:gosec // a hash
}

func (t *Tokenizer) readUnigram(md plugin.Metadata) (u *unigram, err error) {
	// GGUF's own key for spaces is no guide: from a tokenizer.json, llama.cpp's converter fills it with an option of decoding.
	u = &unigram{spaces: spacesSplit}
	if spaces, ok := md.String(keySpaces); ok {
		u.spaces = spaces
	}
	if u.scores, err = perToken[float32](md, keyScores, t.Len(), 0); err != nil {
		return nil, err
	}
	data, ok := md[keyCharMap].([]byte)
	if !ok {
		signed, _ := md.Ints(keyCharMap)
		for _, b := range signed {
			data = append(data, byte(b))
		}
	}
	if u.charMap, err = parseCharMap(data); err != nil {
		return nil, err
	}
	lowest := math.Inf(1)
	for id, text := range t.tokens {
		if t.types[id] != typeNormal {
			continue
		}
		if len(text) > math.MaxUint8 {
			return nil, fmt.Errorf("token %d has %d bytes, which is more than a word's piece can", id, len(text))
		}
		lowest = min(lowest, float64(u.scores[id]))
		if first, size := utf8.DecodeRuneInString(text); size < len(text) {
			second, _ := utf8.DecodeRuneInString(text[size:])
			reach := &u.reach[reachOf(first, second)]
			*reach = max(*reach, uint8(len(text)))
		}
	}
	const unknownPenalty = 10 // SentencePiece's
	u.unknownScore = lowest - unknownPenalty
	return u, t.findUnknown("<unk>")
}

func (u *unigram) encode(e *encoder, text string) {
	normal := slices.Grow(e.key[:0], len(text))
	for text != "" && e.proceed() {
		normal, text = u.appendNext(normal, text)
	}
	e.key = normal
	if u.spaces == spacesTrimmed {
		normal = bytes.TrimRightFunc(normal, unicode.IsSpace)
	}
	word, afterSpace := e.spelling[:0], false
	for len(normal) > 0 && e.proceed() {
		r, size := utf8.DecodeRune(normal)
		switch {
		case u.spaces == spacesSplit && unicode.IsSpace(r):
			word = u.spell(e, word)
		case r == ' ' && afterSpace && u.spaces != spacesKept:
		case r == ' ' || r == '▁':
			word = append(u.spell(e, word), metaSpace...)
		case len(word) == 0:
			word = utf8.AppendRune(append(word, metaSpace...), r)
		default:
			word = utf8.AppendRune(word, r)
		}
		normal, afterSpace = normal[size:], r == ' '
	}
	e.spelling = u.spell(e, word)
}

// path is the best spelling of a word up to some byte: its score, and its last token.
type path struct {
	score      float64
	id, length int32
}

// spell outputs a word's tokens, and returns it emptied.
func (u *unigram) spell(e *encoder, word []byte) []byte {
	e.paths = slices.Grow(e.paths[:0], len(word)+1)[:len(word)+1]
	clear(e.paths)
	for start := 0; start < len(word); {
		if !e.proceed() {
			return word[:0]
		}
		offer := func(length int, id int32, score float64) {
			score += e.paths[start].score
			if best := &e.paths[start+length]; best.length == 0 || score > best.score {
				*best = path{score, id, int32(length)} //nolint:gosec // at most a reach
			}
		}
		rest := word[start:]
		first, size := utf8.DecodeRune(rest)
		second, _ := utf8.DecodeRune(rest[size:])
		for n := size; n <= max(size, min(len(rest), int(u.reach[reachOf(first, second)]))); n++ {
			if n < len(rest) && !utf8.RuneStart(rest[n]) {
				continue
			}
			if id, ok := e.ids.find(rest[:n]); ok && e.types[id] == typeNormal {
				offer(n, id, float64(u.scores[id]))
			} else if n == size {
				offer(n, e.unknown, u.unknownScore)
			}
		}
		start += size
	}
	before := len(e.out)
	for end := len(word); end > 0; end -= int(e.paths[end].length) {
		// Unknown characters in a row are one token.
		if id := e.paths[end].id; id != e.unknown || len(e.out) == before || e.out[len(e.out)-1] != id {
			e.out = append(e.out, id)
		}
	}
	slices.Reverse(e.out[before:])
	return word[:0]
}
