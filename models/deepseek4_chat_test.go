package models_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/chat"
)

// The prompt is what Jinja2 makes of the template that llama.cpp's converter adds.
func TestDeepSeek4BringsItsOwnChatTemplate(t *testing.T) {
	network, err := load(file(t, "deepseek4"))
	require.NoError(t, err)
	template, err := chat.New(network.(plugin.Chatter).ChatTemplate(), "<s>", "")
	require.NoError(t, err)
	prompt, err := template.Render(t.Context(), chat.Conversation{Messages: []chat.Message{
		{Role: "system", Content: "A"}, {Role: "user", Content: "b"}, {Role: "assistant", Content: "c"},
		{Role: "user", Content: "d"}, {Role: "system", Content: "E"}, {Role: "user", Content: " f\n"},
	}})
	require.NoError(t, err)
	assert.Equal(t, "<s>A\n\nE<｜User｜>b<｜Assistant｜></think>c<｜end▁of▁sentence｜><｜User｜>d\n\n f\n<｜Assistant｜></think>", prompt)
	_, err = template.Render(t.Context(), chat.Conversation{Messages: []chat.Message{{Role: "robot"}}})
	assert.ErrorContains(t, err, "system, user, assistant or tool")
}
