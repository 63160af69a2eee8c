package tokenizer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/jacquard/jacquard/core/plugin"
)

// rules is how text becomes tokens, apart from the vocabulary.
type rules struct {
	model      string
	imported   bool
	nfc        bool
	prefix     prefix
	splitters  []splitter
	byteLevel  bool // the alphabet is GPT-2's for bytes, not SentencePiece's characters
	wholeWords bool // a word that is a token skips the merges
	wholeLines bool // so does a run of line ends
	byScore    bool // tokens' scores order the merges, not a list
	addBOS     bool
}

// prefix says which stretches of plain text get a space in front.
type prefix int

const (
	prefixNever  prefix = iota
	prefixAlways        // each: llama.cpp, and the older tokenizer.json files
	prefixAbsent        // each that does not start with one
	prefixFirst         // the one that opens the text, unless it starts with one
)

func readRules(md plugin.Metadata) (rules, error) {
	r := rules{imported: flag(md, keyImported, false), nfc: flag(md, keyNFC, false)}
	r.model, _ = md.String(keyModel)
	switch r.model {
	case modelByteLevel:
		name, _ := md.String(keyPre)
		pre, err := preTokenizerNamed(cmp.Or(name, "default"))
		if err != nil {
			return r, err
		}
		r.byteLevel, r.wholeWords, r.addBOS = true, pre.wholeWords, pre.addBOS
		r.splitters = pre.splitters(r.imported)
	case modelSentencePiece:
		r.addBOS, r.prefix = true, readPrefix(md)
		r.byScore = !r.imported || md[keyMerges] == nil
		if flag(md, keySplitAtSpaces, false) {
			r.splitters = []splitter{newSplitter(`[ ▁][^ ▁]*`)}
		}
	case modelGemma4:
		// Some of these files say that they want no BOS, and are wrong.
		return rules{addBOS: true, wholeLines: true, splitters: []splitter{newSplitter(`\n+`)}}, nil
	case modelWordPiece, modelUnigram:
		r.addBOS, r.prefix = r.model == modelWordPiece, prefixAlways
	case "", "none", "no_vocab":
		return r, errors.New("the model has no tokenizer; convert it again with its tokenizer files")
	default:
		return r, fmt.Errorf("the tokenizer %q is not supported; these are: %s (byte-level BPE), %s (SentencePiece), %s, %s (WordPiece), %s (Unigram)",
			r.model, modelByteLevel, modelSentencePiece, modelGemma4, modelWordPiece, modelUnigram)
	}
	r.wholeWords = flag(md, keyIgnoreMerges, r.wholeWords)
	r.addBOS = flag(md, keyAddBOS, r.addBOS)
	return r, nil
}

func readPrefix(md plugin.Metadata) prefix {
	switch scheme, _ := md.String(keyPrependScheme); {
	case !flag(md, keySpacePrefix, true):
		return prefixNever
	case scheme == "first":
		return prefixFirst
	case scheme == "always":
		return prefixAbsent
	}
	return prefixAlways
}

func flag(md plugin.Metadata, key string, absent bool) bool {
	if value, ok := md.Bool(key); ok {
		return value
	}
	return absent
}
