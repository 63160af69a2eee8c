package doctor

import (
	"math/rand/v2"
	"strings"

	"github.com/jacquard/jacquard/internal/tokenizer"
)

// The parts of the sentences that doctor feeds. Random tokens would not do: the
// attention and the activations of a model that reads them are unlike any in use.
var parts = [][]string{
	{"In the morning,", "After the storm,", "Last winter,", "On the third day,", "Before the market opened,", "Years later,", "That evening,", "For no good reason,"},
	{"the old weaver", "a young doctor", "my sister", "the captain of the ferry", "one of the children", "the miller's wife", "a stranger from the north", "our teacher"},
	{"walked down to", "wrote a long letter about", "came back from", "asked the way to", "told us a story about", "drew a map of", "spent an hour at", "stood and looked at"},
	{"the river", "the house on the hill", "the railway station", "the harbour", "the village school", "the bridge", "the edge of the forest", "the library"},
	{"and said nothing.", "while the others waited.", "because it was raining.", "but nobody noticed.", "as the bells rang.", "and then went home.", "with a basket of bread.", "for the last time."},
}

// tokens is the same text every time, and is longer than a run to that depth.
func tokens(words *tokenizer.Tokenizer, depth int) (all []int32) {
	const spare, sentences = 256, 16
	if bos, wanted := words.BOS(); wanted {
		all = append(all, bos)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for len(all) < depth+spare {
		var paragraph []string
		for range sentences {
			for _, choices := range parts {
				paragraph = append(paragraph, choices[random.IntN(len(choices))])
			}
		}
		more := words.Encode(strings.Join(paragraph, " ")+"\n\n", false)
		if len(more) == 0 {
			more = []int32{0} // a vocabulary that cannot spell English
		}
		all = append(all, more...)
	}
	return all
}
