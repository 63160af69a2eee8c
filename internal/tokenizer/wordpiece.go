package tokenizer

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"

	"github.com/jacquard/jacquard/core/plugin"
)

// longestWord is the most characters of a word that BERT tries to spell.
const longestWord = 100

// wordPiece is BERT's way: a text is cleaned and cut into words, and each word is spelled with the longest
// tokens first. As in a GGUF, a token that starts a word has metaSpace before it, and the others have nothing.
type wordPiece struct {
	lowercase, stripAccents bool
	splitHan                bool
	longest                 int // the most bytes in a token
}

func (t *Tokenizer) readWordPiece(md plugin.Metadata) (*wordPiece, error) {
	// Older files do not say, but a vocabulary for lower case has no capitals.
	_, cased := t.ids.find([]byte(metaSpace + "A"))
	w := &wordPiece{lowercase: flag(md, keyLowercase, !cased), splitHan: flag(md, keySplitHan, true)}
	w.stripAccents = flag(md, keyStripAccents, w.lowercase)
	for _, text := range t.tokens {
		w.longest = max(w.longest, len(text))
	}
	return w, t.findUnknown("[UNK]")
}

// The judge of these rules, Hugging Face's library, has the categories of Unicode 8 and the decompositions of 9.
// To it a later character is a plain letter.
var categorised, decomposed = rangetable.Assigned("8.0.0"), rangetable.Assigned("9.0.0")

func isOf(r rune, categories ...*unicode.RangeTable) bool {
	switch r { // Unicode has since moved these, so each is judged by another of its old category
	case 0x166d, 0x111c9:
		r = '!'
	case 0x1734, 0x1171e:
		r = '\u0301'
	case 0x1885, 0x1886, 0xa9bd:
		return false
	}
	return unicode.In(r, categories...) && unicode.Is(categorised, r)
}

// han is the ideographs that are each a word. It is BERT's list, which is not Unicode's.
var han = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}

func (w *wordPiece) encode(e *encoder, text string) {
	word := growingWord{wordPiece: w, e: e}
	e.spelling = append(e.spelling[:0], metaSpace...)
	for at, r := range text {
		if !e.proceed() {
			return
		}
		switch {
		case r > ' ' && r < 0x7f:
			word.add(r)
		case r == ' ' || r == '\t' || r == '\n' || r == '\r':
			word.end()
		case r == utf8.RuneError || isOf(r, unicode.Cc, unicode.Cf, unicode.Co):
		case unicode.IsSpace(r):
			word.end()
		case w.stripAccents && unicode.Is(decomposed, r):
			e.key = norm.NFD.AppendString(e.key[:0], text[at:at+utf8.RuneLen(r)])
			for _, part := range string(e.key) {
				if !isOf(part, unicode.Mn) {
					word.add(part)
				}
			}
		default:
			word.add(r)
		}
	}
	word.end()
}

// growingWord gathers a word in its encoder's spelling, after a metaSpace.
type growingWord struct {
	*wordPiece
	e          *encoder
	characters int
}

func (g *growingWord) add(r rune) {
	alone := r < utf8.RuneSelf && !unicode.IsLetter(r) && !unicode.IsDigit(r) ||
		r >= utf8.RuneSelf && (isOf(r, unicode.P) || g.splitHan && unicode.Is(han, r))
	if alone {
		g.end()
	}
	switch {
	case !g.lowercase:
		g.append(r)
	case r == 'İ': // the one capital whose small form is two characters
		g.append('i')
		g.append('\u0307')
	default:
		g.append(unicode.ToLower(r))
	}
	if alone {
		g.end()
	}
}

func (g *growingWord) append(r rune) {
	if g.characters++; g.characters <= longestWord {
		g.e.spelling = utf8.AppendRune(g.e.spelling, r)
	}
}

// end outputs the word, which is one unknown token unless all of it can be spelled.
func (g *growingWord) end() {
	e, before := g.e, len(g.e.out)
	if g.characters > longestWord || g.characters > 0 && !g.spell(e.spelling) {
		e.out = append(e.out[:before], e.unknown)
	}
	e.spelling, g.characters = e.spelling[:len(metaSpace)], 0
}

func (g *growingWord) spell(word []byte) bool {
	for shortest := len(metaSpace) + 1; len(word) > 0; shortest = 1 {
		n := min(len(word), g.longest)
		if shortest == 1 && bytes.HasPrefix(word, []byte(metaSpace)) {
			n = min(n, len(metaSpace)) // the text's own, which starts no word
		}
		for ; n >= shortest; n-- {
			if n < len(word) && !utf8.RuneStart(word[n]) {
				continue
			}
			if id, ok := g.e.find(word[:n]); ok {
				g.e.out = append(g.e.out, id)
				break
			}
		}
		if n < shortest {
			return false
		}
		word = word[n:]
	}
	return true
}
