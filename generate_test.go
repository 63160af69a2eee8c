package jacquard_test

import (
	"iter"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// reply is a whole stream.
type reply struct {
	text   string
	chunks []string
	last   jacquard.Chunk
	err    error
}

func collect(stream iter.Seq2[jacquard.Chunk, error]) (r reply) {
	for chunk, err := range stream {
		r.text, r.chunks, r.last, r.err = r.text+chunk.Text, append(r.chunks, chunk.Text), chunk, err
	}
	return r
}

// edited writes the tiny llama after a change.
func edited(t *testing.T, edit func(*plugin.File)) string {
	file, err := testmodel.File("llama", dtype.F32)
	require.NoError(t, err)
	edit(file)
	path := filepath.Join(t.TempDir(), "edited.gguf")
	require.NoError(t, testmodel.Write(t.Context(), path, file))
	return path
}

// parrot is an architecture that says a text: each token's logits point at the next.
type parrot struct{ script []int32 }

func (parrot) Name() string { return "parrot" }

func (p parrot) Load(file *plugin.File) (plugin.Network, error) {
	size := len(file.Metadata["tokenizer.ggml.tokens"].([]string))
	table := make([]byte, 4*size*size)
	for i, token := range p.script[1:] {
		table[4*(int(p.script[i])*size+int(token))+3] = 0x42 // 32.0
	}
	return parrotNetwork{&graph.Weight{Name: "next", Shape: []int{size, size}, Source: graph.Memory{Data: table, RowBytes: 4 * size}}}, nil
}

type parrotNetwork struct{ table *graph.Weight }

func (n parrotNetwork) Facts() capabilities.Model {
	return capabilities.Model{Architecture: "parrot", Vocabulary: n.table.Rows(), Context: 64}
}

func (n parrotNetwork) Build(g *graph.Graph) *graph.Value { return g.KeepOutputs(g.Embed(n.table)) }

// speaking opens a model that goes on with a text from any part of it, and then
// ends its turn. No byte of the text may occur twice.
func speaking(t *testing.T, text string, options ...jacquard.Option) *jacquard.Session {
	var end int
	path := edited(t, func(f *plugin.File) {
		f.Metadata["general.architecture"] = "parrot"
		end, _ = f.Metadata.Int("tokenizer.ggml.eos_token_id")
	})
	tokenizer, err := jacquard.OpenTokenizer(t.Context(), path)
	require.NoError(t, err)
	script := append(tokenizer.Encode(text, false), int32(end))
	_, session := modeltest.Open(t, path, append(options, jacquard.WithPlugins(parrot{script}))...)
	return session
}

func TestChunksAreWholeCharacters(t *testing.T) {
	const text = "é中𝄞!"
	r := collect(speaking(t, ">"+text).Complete(t.Context(), ">", jacquard.Generation{}))
	require.NoError(t, r.err)
	assert.Equal(t, []string{"é", "中", "𝄞", "!", ""}, r.chunks)
	assert.Equal(t, jacquard.FinishStop, r.last.Finish)
	assert.Equal(t, len(text)+1, r.last.Usage.ReplyTokens, "each byte is a token")
}

func TestAStopStringSpansTokens(t *testing.T) {
	session := speaking(t, ">0123456789")
	for stop, want := range map[string]string{"456": "0123", "45X": "0123456789", "9X": "0123456789", "0": ""} {
		r := collect(session.Complete(t.Context(), ">", jacquard.Generation{Stop: []string{stop}}))
		require.NoError(t, r.err)
		assert.Equal(t, want, r.text, stop)
		assert.Equal(t, jacquard.FinishStop, r.last.Finish)
	}
}

func TestAReplyEndsWithALengthReason(t *testing.T) {
	r := collect(speaking(t, ">0123456789").Complete(t.Context(), ">", jacquard.Generation{MaxTokens: 3}))
	assert.Equal(t, "012", r.text)
	assert.Equal(t, jacquard.FinishLength, r.last.Finish)

	r = collect(speaking(t, ">0123456789", jacquard.WithContext(6)).Complete(t.Context(), ">", jacquard.Generation{}))
	require.NoError(t, r.err)
	assert.Equal(t, jacquard.FinishLength, r.last.Finish)
	assert.Equal(t, 7, r.last.Usage.PromptTokens+r.last.Usage.ReplyTokens, "the last token needs no place in the cache")
}

func TestAPromptLongerThanTheContextNamesBothSizes(t *testing.T) {
	path := edited(t, func(f *plugin.File) { f.Metadata["tokenizer.ggml.add_bos_token"] = false })
	_, session := modeltest.Open(t, path, jacquard.WithContext(16))
	r := collect(session.Complete(t.Context(), strings.Repeat("7", 17), jacquard.Generation{}))
	var tooLong *jacquard.ContextError
	require.ErrorAs(t, r.err, &tooLong)
	assert.Equal(t, jacquard.ContextError{Tokens: 17, Context: 16}, *tooLong)
	assert.ErrorContains(t, r.err, "17 tokens but the context holds 16")
	assert.ErrorContains(t, collect(session.Complete(t.Context(), "", jacquard.Generation{})).err, "empty")
}

func TestAChatStartsWithExactlyOneBOS(t *testing.T) {
	for _, template := range []string{"{{ bos_token }}{{ messages[0].content }}", "{{ messages[0].content }}"} {
		_, session := modeltest.Open(t, edited(t, func(f *plugin.File) {
			f.Metadata["tokenizer.chat_template"], f.Metadata["tokenizer.ggml.add_bos_token"] = template, true
		}))
		r := collect(session.Chat(t.Context(), []jacquard.Message{{Role: "user", Content: "123"}}, jacquard.Generation{MaxTokens: 1}))
		require.NoError(t, r.err)
		assert.Equal(t, 4, r.last.Usage.PromptTokens, template)
	}
}

func TestAModelWithNoTemplateStillCompletes(t *testing.T) {
	_, session := modeltest.Open(t, edited(t, func(f *plugin.File) { delete(f.Metadata, "tokenizer.chat_template") }))
	one := jacquard.Generation{MaxTokens: 1}
	assert.ErrorIs(t, collect(session.Chat(t.Context(), []jacquard.Message{{Role: "user", Content: "hi"}}, one)).err, jacquard.ErrNoChatTemplate)
	assert.NoError(t, collect(session.Complete(t.Context(), "hi", one)).err)
}

func TestASeedFixesTheTextAndASessionReusesItsPrompt(t *testing.T) {
	_, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80))
	say := func(seed uint64) reply {
		g := jacquard.Generation{MaxTokens: 30, Sampling: jacquard.Sampling{Temperature: 1, Seed: seed}}
		r := collect(session.Complete(t.Context(), "Once upon a time", g))
		require.NoError(t, r.err)
		for _, chunk := range r.chunks {
			assert.True(t, utf8.ValidString(chunk))
		}
		return r
	}
	first, other, again := say(1), say(2), say(1)
	assert.Equal(t, first.text, again.text)
	assert.NotEqual(t, first.text, other.text)
	assert.Zero(t, first.last.Usage.CachedTokens)
	assert.Equal(t, again.last.Usage.PromptTokens-1, again.last.Usage.CachedTokens)
}

func TestASessionServesOneCallAtATime(t *testing.T) {
	session := speaking(t, ">0123")
	for range session.Complete(t.Context(), ">", jacquard.Generation{}) {
		assert.ErrorContains(t, session.Evaluate(t.Context(), nil, 0, nil), "in use")
		break
	}
	assert.Equal(t, "0123", collect(session.Complete(t.Context(), ">", jacquard.Generation{})).text, "leaving a stream frees it")
}
