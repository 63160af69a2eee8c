package chat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// withTools is the conversation that testdata/record.py has too.
func withTools(t *testing.T) Conversation {
	parse := func(text string) *jsontree.Object {
		value, err := jsontree.Parse([]byte(text))
		require.NoError(t, err)
		return value.(*jsontree.Object)
	}
	arguments := parse(`{"to":"a \"b\"\n","kg":1.50,"fast":true,"note":null,"box":{"n":[1]}}`)
	return Conversation{
		Reasoning: true,
		Messages: []Message{
			{Role: "user", Content: "Send it."},
			{Role: "assistant", Reasoning: "Hm.", Calls: []Call{{"call_1", "send", arguments}}},
			{Role: "tool", Content: "Sent.", CallID: "call_1"},
		},
		Tools: []Tool{{Name: "send", Description: "Sends <it> & é", Parameters: parse(
			`{"type":"object","properties":{"to":{"type":"string"},"kg":{"minimum":1e-7,"maximum":2.0}},"required":["to"]}`)}},
	}
}

func TestTheFormatOfCallsIsToldFromWhatATemplateWrites(t *testing.T) {
	turns := func(call string) string {
		return `{% for m in messages %}<{{ m.role }}>{{ m.content }}{% for c in m.tool_calls %}{% set f = c.function %}` + call + `{% endfor %}{% endfor %}<assistant>`
	}
	const bare = `{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}`
	for source, want := range map[string]CallFormat{
		testmodel.QwenTemplate:         QwenCalls,
		testmodel.TaggedTemplate:       TaggedCalls,
		testmodel.LlamaTemplate:        LlamaCalls,
		turns("<|python_tag|>" + bare): LlamaCalls,
		turns("[CALLS]" + bare):        GeneralCalls,
		turns("<tool_call>{{ f.name }}<arg_key>x</arg_key></tool_call>"): GeneralCalls,
		turns("{{ raise_exception('no') }}"):                             GeneralCalls,
		turns(""):                                                        GeneralCalls,
	} {
		template, err := New(source, "", "")
		require.NoError(t, err)
		assert.Equal(t, want, template.CallFormat(), source)
	}
}
