package quality

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/jacquard/jacquard"
)

// The prompt is plain text that breaks off just before the key. No chat template
// is used, so every model is asked alike and none can answer with a preamble.
// Without "the number", small models describe a key instead of giving it.
const (
	preface  = "Read this story, and remember the number in it.\n\n"
	needle   = "\n\nThe pass key for the vault is the number %[1]s. Remember %[1]s.\n\n"
	question = "\n\nQuestion: What is the pass key for the vault?\nAnswer: The pass key for the vault is the number"
)

const (
	// answerTokens is the room for an answer: a token for each digit, and some for what leads up to them.
	answerTokens = 12
	// sentenceTokens is how far a needle may move back to lie between sentences.
	sentenceTokens = 40
)

// haystack makes prompts that all begin alike, so that a session can reuse its cache.
type haystack struct {
	words                     *jacquard.Tokenizer
	seed                      uint64
	preface, filler, question []int32
}

func newHaystack(words *jacquard.Tokenizer, search Search) *haystack {
	h := &haystack{
		words: words, seed: search.Seed,
		preface:  slices.Concat(opening(words), words.Encode(preface, false)),
		question: words.Encode(question, false),
	}
	text := search.Text
	if text == "" {
		text = prose(search.Seed, slices.Max(search.Lengths))
	}
	h.filler = words.Encode(text, false)
	return h
}

// prompt is a question with its answer.
type prompt struct {
	tokens []int32
	key    string
	// needleAt is the position of the needle's first token.
	needleAt int
}

// hide makes a prompt that leaves answerTokens of a length free, with its needle
// depth percent of the way through the filler.
func (h *haystack) hide(length, depth int) (prompt, error) {
	key := fmt.Sprint(10000 + rand.New(rand.NewPCG(h.seed, uint64(length)<<8|uint64(depth))).IntN(90000))
	hidden := h.words.Encode(fmt.Sprintf(needle, key), false)
	fixed := len(h.preface) + len(hidden) + len(h.question) + answerTokens
	room := length - fixed
	switch {
	case room < 0:
		return prompt{}, fmt.Errorf("a length of %d is too short, since the needle, the question and the answer take %d tokens", length, fixed)
	case room > len(h.filler):
		return prompt{}, &ShortTextError{len(h.filler), room}
	}
	cut := h.sentenceStart(room * depth / 100)
	return prompt{
		tokens: slices.Concat(h.preface, h.filler[:cut], hidden, h.filler[cut:room], h.question),
		key:    key, needleAt: len(h.preface) + cut,
	}, nil
}

// sentenceStart moves a place in the filler back to the start of its sentence, if that is near.
func (h *haystack) sentenceStart(place int) int {
	for start := place; start > max(0, place-sentenceTokens); start-- {
		if strings.ContainsAny(h.words.Decode(h.filler[start-1:start]), ".!?\n。") {
			return start
		}
	}
	return place
}

// phrases holds the choices for each part of a sentence. None has a digit or speaks of a key.
var phrases = [][]string{
	{
		"In the morning,", "After the rain,", "Late in the autumn,", "On market days,", "Before supper,", "Now and then,",
		"When the wind dropped,", "As the light faded,", "All through the winter,", "Once the fog had lifted,",
	},
	{
		"the weaver", "an old ferryman", "the miller's daughter", "a tired shepherd", "the village baker", "a young apprentice",
		"the schoolteacher", "a travelling tinker", "the innkeeper", "a quiet gardener", "the blacksmith",
	},
	{
		"carried a basket of wool", "mended a torn net", "watched the swallows", "swept up the fallen leaves",
		"hummed an old tune", "stacked firewood", "shared a loaf of bread", "painted a wooden chair", "dyed some linen blue",
		"talked about the harvest", "looked for a lost goat", "sharpened a pair of shears",
	},
	{
		"beside the river.", "near the stone bridge.", "behind the mill.", "under the chestnut trees.", "at the edge of the meadow.",
		"in the narrow lane.", "outside the barn.", "on the road to the coast.", "in the shade of the orchard.",
	},
}

// prose generates paragraphs of at least so many words, and so of as many tokens.
// A longer text of one seed begins with the shorter.
func prose(seed uint64, words int) string {
	const paragraphSentences = 6
	random := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	for sentence := 1; words > 0; sentence++ {
		parts := make([]string, len(phrases))
		for i, choices := range phrases {
			parts[i] = choices[random.IntN(len(choices))]
			words -= len(strings.Fields(parts[i]))
		}
		text.WriteString(strings.Join(parts, " "))
		if sentence%paragraphSentences == 0 {
			text.WriteString("\n\n")
		} else {
			text.WriteString(" ")
		}
	}
	return text.String()
}
