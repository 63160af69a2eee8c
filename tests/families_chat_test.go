package tests

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

const phiTemplate = "microsoft-Phi-3.5-mini-instruct"

var shortChat = []chat.Message{
	{Role: chat.System, Content: "Be brief."},
	{Role: chat.User, Content: "  Two\nlines, 12 é"},
	{Role: chat.Assistant, Content: "Yes."},
	{Role: chat.User, Content: "Why?"},
}

func vendorTemplate(t *testing.T, name string) string {
	t.Helper()
	return string(lo.Must(os.ReadFile(filepath.Join(testenv.RealTemplates(t), "templates", name+".jinja"))))
}

// Phi-3's markers swallow the line ends after them, and its files do not list the end of a turn among their ends.
func TestPhi3ChatsInItsRealVocabulary(t *testing.T) {
	vocabulary, source := filepath.Join(testenv.RealTemplates(t), "ggml-vocab-phi-3.gguf"), vendorTemplate(t, phiTemplate)
	file := lo.Must(gguf.Open(vocabulary))
	require.NoError(t, file.Close())
	file.Metadata["tokenizer.chat_template"] = source
	words, conversation := lo.Must(tokenizer.New(file.Metadata)), chat.Conversation{Messages: shortChat}

	text := lo.Must(lo.Must(chat.New(source, words.BOSText(), words.EOSText())).Render(t.Context(), conversation))
	ids, _ := llamaTool(t, "llama-tokenize", "-m", vocabulary, "-f", saveText(t, filepath.Join(t.TempDir(), "prompt"), text), "--ids", "--no-escape")
	assert.Equal(t, decode[[]int32](t, ids), lo.Must(lo.Must(chat.NewPrompter(source, words)).Prompt(t.Context(), conversation, 1000)).Tokens)

	for marker, ends := range map[string]bool{"<|end|>": true, "<|endoftext|>": true, "<|assistant|>": false} {
		assert.Equal(t, ends, words.EndsGeneration(words.Encode(marker, true)[0]), marker)
	}
}

func TestTheFamiliesTemplatesWriteWhatTransformersDoes(t *testing.T) {
	testenv.Slow(t)
	const script = `import json, sys
from transformers.utils.chat_template_utils import render_jinja_template as render
options = {"add_generation_prompt": True, "bos_token": "<s>", "eos_token": "</s>"}
json.dump([render([job["messages"]], chat_template=job["source"], **options)[0][0] for job in json.load(sys.stdin)], sys.stdout)`
	var jobs []fields
	var got []string
	for _, name := range []string{phiTemplate, "HuggingFaceTB-SmolLM3-3B", "mistralai-Ministral-3-14B-Reasoning-2512", "Mistral-Small-3.2-24B-Instruct-2506"} {
		source := vendorTemplate(t, name)
		for _, messages := range [][]chat.Message{shortChat, shortChat[1:2]} {
			plain := lo.Map(messages, func(m chat.Message, _ int) fields { return fields{"role": m.Role, "content": m.Content} })
			jobs = append(jobs, fields{"source": source, "messages": plain})
			got = append(got, lo.Must(lo.Must(chat.New(source, "<s>", "</s>")).Render(t.Context(), chat.Conversation{Messages: messages})))
		}
	}
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "-c", script)
	cmd.Stdin = bytes.NewReader(lo.Must(json.Marshal(jobs)))
	want, _ := execute(t, cmd)
	assert.Equal(t, decode[[]string](t, want), got)
}
