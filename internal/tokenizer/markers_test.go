package tokenizer

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/plugin"
)

func TestWhichAddedTokensAreMarkers(t *testing.T) {
	added := []string{"<think>", "<|User|>", "<｜fim▁end｜>", "<channel|>", "<end_of_image>", "[INST]", "<seed:bos>", "<table>", "[1]", "\n\n", "###", "õ"}
	md := plugin.Metadata{keyModel: modelByteLevel, keyMerges: []string{}, keyTokens: append([]string{"<pad>", "<b>"}, added...)}
	types := []int32{typeControl, typeNormal}
	for range added {
		types = append(types, typeUserDefined)
	}
	md[keyTypes] = types
	assert.ElementsMatch(t, append([]string{"<pad>"}, added[:7]...), mustNew(t, md).Markers("<seed:bos>[INST] <b>###õ\n\n").Texts())
}

func TestAMarkerIsOneOnlyAtItsPlaces(t *testing.T) {
	markers := mustNew(t, tiny()).Markers("")
	const text = "a<b>é!<b>"
	places := markers.Find(text)
	require.Equal(t, []Place{{1, 4, 0}, {7, 10, 0}}, places)
	ids, err := markers.EncodePrompt(t.Context(), text, places[1:], math.MaxInt)
	require.NoError(t, err)
	assert.Equal(t, []int32{0, 2, 5, 3, 6, 7, 0}, ids)
}

// Some vocabularies can reach a marker by their merges, or have it as a whole word.
func TestMergesMakeNoMarker(t *testing.T) {
	for _, rules := range []plugin.Metadata{
		{keyModel: modelByteLevel, keyPre: "llama-bpe", keyMerges: []string{}},
		{keyModel: modelByteLevel, keyPre: "gpt-2", keyMerges: []string{"< |", "<| >"}},
		{keyModel: modelGemma4, keyMerges: []string{"< |", "<| >"}},
		{keyModel: modelSentencePiece, keySpacePrefix: false},
	} {
		for _, kind := range []int32{typeControl, typeUserDefined} {
			rules[keyTokens], rules[keyTypes] = []string{"<unk>", "<s>", "</s>", "<", "|", ">", "<|", "<|>"}, []int32{2, 3, 3, 1, 1, 1, 1, kind}
			words := mustNew(t, rules)
			ids, err := words.Markers("").EncodePrompt(t.Context(), "<|>", nil, math.MaxInt)
			require.NoError(t, err)
			assert.NotContains(t, ids, int32(7), rules)
			assert.Equal(t, "<|>", words.Decode(ids), rules)
			assert.Equal(t, "<|>", words.Decode(words.Encode("<|>", false)), rules)
		}
	}
}
