package tokenizer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/plugin"
)

type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	Normalized bool   `json:"normalized"`
	StripLeft  bool   `json:"lstrip"`
	StripRight bool   `json:"rstrip"`
}

// vocabulary is a folder's tokens in the order of their ids.
type vocabulary struct {
	tokens                []string
	types                 []int32
	ids                   map[string]int32
	stripLeft, stripRight []int32
}

func (f *folder) vocabulary(size int) (*vocabulary, error) {
	ids := f.tokenizer.Model.Vocabulary.ids
	if len(ids) == 0 {
		return nil, errors.New("it lists no tokens")
	}
	added := f.addedTokens()
	if size == 0 {
		size = int(slices.Max(slices.Collect(maps.Values(ids)))) + 1
		for _, token := range added {
			size = max(size, token.ID+1)
		}
	}
	if size <= 0 || size > maxTokens {
		return nil, fmt.Errorf("a vocabulary of %d tokens is not between 1 and the limit of %d", size, maxTokens)
	}
	v := &vocabulary{tokens: make([]string, size), types: slices.Repeat([]int32{typeUnused}, size), ids: ids}
	for text, id := range ids {
		if id < 0 || int(id) >= size {
			return nil, fmt.Errorf("its %d tokens do not fit the model's %d; use the tokenizer that came with the model", len(ids), size)
		}
		if v.types[id] != typeUnused {
			return nil, fmt.Errorf("two tokens have the id %d", id)
		}
		v.tokens[id], v.types[id] = text, typeNormal
		if _, ok := parseByteToken(text); ok && f.tokenizer.Model.ByteFallback {
			v.types[id] = typeByte
		}
	}
	for _, token := range added {
		v.add(token)
	}
	for id, kind := range v.types {
		if kind == typeUnused {
			v.tokens[id] = paddingName(id)
		}
	}
	return v, nil
}

// addedTokens includes those that only tokenizer_config.json has.
func (f *folder) addedTokens() []addedToken {
	added := slices.Clone(f.tokenizer.AddedTokens)
	for _, id := range slices.Sorted(maps.Keys(f.config.AddedTokens)) {
		token := f.config.AddedTokens[id]
		token.ID = id
		added = append(added, token)
	}
	return added
}

// add leaves out a token that the model has no row for, such as an image marker.
func (v *vocabulary) add(token addedToken) {
	id, known := v.ids[token.Content]
	if !known {
		if token.ID < 0 || token.ID >= len(v.tokens) || token.Content == "" {
			return
		}
		id = int32(token.ID)
		delete(v.ids, v.tokens[id])
		v.tokens[id], v.ids[token.Content] = token.Content, id
	}
	if token.Special {
		v.makeSpecial(id, typeControl)
	} else {
		v.makeSpecial(id, typeUserDefined)
	}
	if token.StripLeft {
		v.stripLeft = append(v.stripLeft, id)
	}
	if token.StripRight {
		v.stripRight = append(v.stripRight, id)
	}
}

// makeSpecial sets a token's type, except that a control token stays one.
func (v *vocabulary) makeSpecial(id, kind int32) {
	if v.types[id] != typeControl {
		v.types[id] = kind
	}
}

func (v *vocabulary) valid(ids []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return id < 0 || int(id) >= len(v.tokens) })
}

func (v *vocabulary) describe(md plugin.Metadata, f *tokenizerFile) {
	md[keyTokens], md[keyTypes] = v.tokens, v.types
	if len(v.stripLeft) > 0 {
		md[keyStripLeftIDs] = v.stripLeft
	}
	if len(v.stripRight) > 0 {
		md[keyStripRightIDs] = v.stripRight
	}
	switch merges := []string(f.Model.Merges); md[keyModel] {
	case modelWordPiece:
		v.markWordStarts(f.Model.WordPrefix)
	case modelUnigram:
		scores := make([]float32, len(v.tokens))
		copy(scores, f.Model.Vocabulary.scores)
		md[keyScores] = scores
	case modelSentencePiece:
		md[keyMerges], md[keyScores] = merges, v.scores(merges)
	default:
		md[keyMerges] = merges
	}
}

// scores serves llama.cpp, which orders SentencePiece's merges by the score of
// their result. A token scores by the first merge that makes it.
func (v *vocabulary) scores(merges []string) []float32 {
	scores := slices.Repeat([]float32{-float32(len(merges))}, len(v.tokens))
	for rank, merge := range slices.Backward(merges) {
		if id, ok := v.ids[strings.Replace(merge, " ", "", 1)]; ok {
			scores[id] = -float32(rank)
		}
	}
	return scores
}
