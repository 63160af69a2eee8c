package tokenizer

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func TestTheMetadataSaysWhatEndsAReply(t *testing.T) {
	for _, c := range []struct {
		text string
		kind int32
		more plugin.Metadata
		ends bool
	}{
		{"</s>", typeUserDefined, nil, false},
		{"</s>", typeNormal, nil, false},
		{"<eos>", typeUserDefined, nil, false},
		{"<|end|>", typeNormal, nil, false},
		{"[PAD]", typeNormal, nil, false},
		{"<PRE>", typeUserDefined, nil, false},
		{"</s>", typeUserDefined, plugin.Metadata{keyImported: true}, false},
		{"<|endoftext|>", typeControl, plugin.Metadata{keyImported: true}, false},

		{"</s>", typeNormal, plugin.Metadata{keyEOT: uint32(1)}, true},
		{"DONE", typeNormal, plugin.Metadata{keyImported: true, keyEndIDs: []int32{1}}, true},
		{"<|endoftext|>", typeControl, nil, true},
		{"<|file_sep|>", typeUserDefined, nil, true},
		{"<end_of_turn>", typeUserDefined, plugin.Metadata{keyChatTemplate: "{{ text }}<end_of_turn>"}, true},
		{"<|im_end|>", typeControl, plugin.Metadata{keyImported: true, keyChatTemplate: "{{ text }}<|im_end|>"}, true},
	} {
		md := plugin.Metadata{
			keyModel: modelByteLevel, keyPre: "llama-bpe", keyMerges: []string{}, keyEOS: uint32(0),
			keyTokens: []string{"<e>", c.text}, keyTypes: []int32{typeControl, c.kind},
		}
		maps.Copy(md, c.more)
		words := mustNew(t, md)
		assert.Equal(t, c.ends, words.EndsGeneration(1), c)
		if !c.ends && c.kind != typeControl {
			assert.Equal(t, c.text, string(words.Piece(1)), c)
		}
	}
}

// gpt-oss's files name only <|return|>, and some fine-tunes' call <|end|> the end of a turn.
func TestAHarmonyReplyGoesOnAfterItsReasoning(t *testing.T) {
	for _, more := range []plugin.Metadata{nil, {keyEOT: uint32(2)}, {keyImported: true, keyChatTemplate: "<|end|><|call|>"}} {
		md := plugin.Metadata{
			keyModel: modelByteLevel, keyPre: "gpt-4o", keyMerges: []string{}, keyEOS: uint32(0),
			keyTokens: []string{"<|return|>", "<|call|>", "<|end|>"}, keyTypes: []int32{typeControl, typeControl, typeControl},
		}
		maps.Copy(md, more)
		assert.Equal(t, []int32{0, 1}, mustNew(t, md).ends, more)
	}
}

func TestGemma3EndsOnlyAtItsOwnEnds(t *testing.T) {
	words := mustNew(t, readGGUF(t, testenv.RealGemma(t)))
	assert.Equal(t, words.Encode("<eos><end_of_turn>", true), words.ends)
}
