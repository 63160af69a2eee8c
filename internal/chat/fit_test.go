package chat

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// strict writes each turn as (role:text), and refuses a history with a message for which the condition holds.
func strict(condition string) string {
	return `{% for m in messages %}{% if ` + condition + ` %}{{ raise_exception('not so') }}{% endif %}` +
		`({{ m.role }}:{{ m.content }}{% for call in m.tool_calls %}{{ call.id }}` +
		`{% if call.function.arguments %}<tool_call>{{ call.function | tojson }}</tool_call>{% endif %}{% endfor %}){% endfor %}`
}

func TestAHistoryGetsTheMildestRepairs(t *testing.T) {
	const (
		lateSystem = `m.role == 'system' and not loop.first`
		repeats    = `not loop.first and m.role == loop.previtem.role`
		alternates = `m.role != loop.cycle('user', 'assistant')`
	)
	mixed := talk(System, "a", User, "b", User, "c", Assistant, "d", System, "e", User, "f")
	calls := talk(User, "a", Assistant, "b", ToolResult, "two", ToolResult, "one")
	calls.Messages[1].Calls = []Call{{"1", "f", object()}, {"2", "f", object()}}
	calls.Messages[2].CallID, calls.Messages[3].CallID = "2", "1"
	unnamed := talk(User, "a", Assistant, "", ToolResult, "one", ToolResult, "two", ToolResult, "more")
	unnamed.Messages[1].Calls = calls.Messages[1].Calls
	named := talk(User, "a", User, "b", User, "c")
	named.Messages[0].Name, named.Messages[2].Name = "ada", "bob"

	v := tinyVocabulary(t)
	for _, c := range []struct {
		source string
		Conversation
		want string
	}{
		{strict("false"), mixed, "(system:a)(user:b)(user:c)(assistant:d)(system:e)(user:f)"},
		{strict(lateSystem), mixed, "(system:a)(user:b)(user:c)(assistant:d)(user:e+f)"},
		{strict(repeats), mixed, "(system:a)(user:b+c)(assistant:d)(system:e)(user:f)"},
		{strict(lateSystem + " or " + repeats), mixed, "(system:a)(user:b+c)(assistant:d)(user:e+f)"},
		{strict(alternates), mixed, "(user:a+b+c)(assistant:d)(user:e+f)"},
		{strict(lateSystem), talk(System, "a", System, "b", User, "c", System, "d"), "(system:a+b)(user:c+d)"},
		{strict(alternates), talk(Assistant, "a", User, "b"), "(user:)(assistant:a)(user:b)"},
		{strict(alternates), talk(System, "a", Assistant, "b", User, "c"), "(user:a)(assistant:b)(user:c)"},
		{strict(alternates), talk(User, "a", Assistant, "b", Assistant, "c"), "(user:a)(assistant:b+c"},
		{strict(alternates), talk(User, "a", Assistant, "b", ToolResult, "c", User, "d"), "(user:a)(assistant:b)(user:c+d)"},
		{strict(alternates), named, "(user:ada: a+b+bob: c)"},
		{strict("m.tool_calls | length > 1"), calls, "(user:a)(assistant:b1)(tool:one)(assistant:2)(tool:two)"},
		{strict("m.tool_calls | length > 1"), unnamed, "(user:a)(assistant:1)(tool:one)(assistant:2)(tool:two)(tool:more)"},
		// These drop a message and raise nothing.
		{`{% for m in messages if m.role != 'system' %}({{ m.role }}:{{ m.content }}){% endfor %}`, mixed, "(user:a+b)(user:c)(assistant:d)(user:e+f)"},
		{`{{ (messages | selectattr('role', 'eq', 'system') | last).content }}|{{ messages[-1].content }}`, talk(System, "a", System, "b", User, "c"), "a+b|c"},
		{`{{ messages[-1].content }}`, talk(System, "a", User, "b", Assistant, "c", User, "d"), "system: a+user: b+assistant: c+user: d"},
		{`{{ messages[0].content }}|`, talk(User, "a", Assistant, "b", User, "c", Assistant, "d"), "user: a+assistant: b+user: c|d"},
		{`{{ messages[-1].content }}`, talk(User, "a"), "a"},
		// What no repair keeps is no reason to lose more.
		{`{% for m in messages[:-1] if m.role != 'system' %}{{ m.content }}{% endfor %}`, talk(System, "a", Assistant, "b", User, "c"), "ab"},
	} {
		text, _ := v.prompt(t, c.source, c.Conversation)
		assert.Equal(t, c.want, strings.ReplaceAll(text, "\n\n", "+"), c.source)
	}
}

func TestARefusalThatNoRepairMendsIsTheTemplatesOwn(t *testing.T) {
	v := tinyVocabulary(t)
	for _, condition := range []string{"true", "m.content == 'b<'"} {
		_, err := v.prompter(t, strict(condition+" or m.content | length == 2")).Prompt(t.Context(), talk(System, "a", User, "b<"), math.MaxInt)
		assert.ErrorContains(t, err, "refuses this conversation: not so")
	}
	p := v.prompter(t, endless)
	p.timeout = 10 * time.Millisecond
	_, err := p.Prompt(t.Context(), talk(System, "a", User, "b"), math.MaxInt)
	assert.ErrorContains(t, err, "longer than the limit of 10ms")
}

func requireAnyHistoryFits(t *testing.T, v vocabulary, source string) {
	t.Helper()
	p, random := v.prompter(t, source), rand.New(rand.NewPCG(13, 2))
	for range 150 {
		var c Conversation
		var roles []string
		for i := range 1 + random.IntN(7) {
			roles = append(roles, []string{System, User, User, Assistant, Assistant, ToolResult}[random.IntN(6)])
			c.Messages = append(c.Messages, Message{Role: roles[i], Content: fmt.Sprintf("text%d.", i)})
		}
		prompt, err := p.Prompt(t.Context(), c, math.MaxInt)
		require.NoError(t, err, roles)
		text := v.show(prompt.Tokens)
		for _, m := range c.Messages {
			require.Equal(t, 1, strings.Count(text, m.Content), "%v gives %q", roles, text)
		}
		last := c.Messages[len(c.Messages)-1]
		require.Equal(t, last.Role == Assistant, prompt.Start == MidAnswer && strings.HasSuffix(text, last.Content), "%v gives %q", roles, text)
	}
}

func TestAnyOrderOfRolesFitsEachFamilyAndLosesNoText(t *testing.T) {
	v := tinyVocabulary(t)
	for name, source := range families(t) {
		t.Run(name, func(t *testing.T) { requireAnyHistoryFits(t, v, source) })
	}
}

func TestARepairKeepsTheTextBesideACall(t *testing.T) {
	v, source := tinyVocabulary(t), families(t)["llama3"]
	history := func(calls ...Call) Conversation {
		c := talk(User, "Time?", Assistant, "Let me look.", ToolResult, "noon")
		c.Messages[1].Calls = calls
		return c
	}
	clock := Call{"1", "clock", object()}
	text, _ := v.prompt(t, source, history(clock, Call{"2", "dial", object()}))
	assert.Regexp(t, `(?s)Time\?.*Let me look\..*clock.*noon.*dial`, text)

	text, _ = v.prompt(t, source, history(clock))
	assert.NotContains(t, text, "Let me look.", "a history that needs no repair is written as transformers writes it")
}
