package chat

import (
	"context"
	"encoding/json"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// recording is testdata/recorded.json, which testdata/record.py writes.
type recording struct {
	Messages []Message
	Cases    map[string]struct{ Template, Prompt string }
}

func recorded(t testing.TB) (r recording) {
	t.Helper()
	data, err := os.ReadFile("testdata/recorded.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &r))
	return r
}

func render(ctx context.Context, source string, messages ...Message) (string, error) {
	return renderAll(ctx, source, Conversation{Messages: messages})
}

func renderAll(ctx context.Context, source string, c Conversation) (string, error) {
	template, err := New(source, "<s>", "</s>")
	if err != nil {
		return "", err
	}
	template.now = func() time.Time { return time.Date(2025, 3, 4, 5, 6, 0, 0, time.UTC) }
	return template.Render(ctx, c)
}

func TestMatchesRecordedTransformers(t *testing.T) {
	r := recorded(t)
	for name, c := range r.Cases {
		t.Run(name, func(t *testing.T) {
			conversation := Conversation{Messages: r.Messages}
			if strings.HasPrefix(name, "tools:") {
				conversation = withTools(t)
			}
			for _, source := range []string{c.Template, "\ufeff" + strings.ReplaceAll(c.Template, "\n", "\r\n")} {
				prompt, err := renderAll(t.Context(), source, conversation)
				require.NoError(t, err)
				require.Equal(t, c.Prompt, prompt)
			}
		})
	}
}

func TestErrors(t *testing.T) {
	for source, want := range map[string]string{
		`{{ raise_exception('No system role') }}`: "refuses this conversation: No system role",
		"\n\n{{ 1 + }}":                                "line 3: the tag ends too soon",
		`{{ 'open }}`:                                  `unexpected "'open }}"`,
		`{{ 1`:                                         "never closed",
		`{# 1`:                                         "never closed",
		`{% if true %}`:                                "lacks an endif",
		`{% for m in messages %}{% endif %}`:           `"endif" is unknown or out of place`,
		`{% include 'other.jinja' %}`:                  `"include" is unknown`,
		`{% import 'other.jinja' as o %}`:              `"import" is unknown`,
		`{% set __made = range %}`:                     `unexpected "__made"`,
		`{{ 9999999999 | range }}`:                     `filter "range" is not supported`,
		`{{ messages.append(1) }}`:                     `method "append" is not supported`,
		`{% set d = {} %}{% set d.x = d %}`:            "not a namespace",
		`{% set f = 'a'.replace %}{{ f() }}`:           "not a macro or a known function",
		`{{ 1 // 0 }}`:                                 "not zero",
		`{{ '%s %s' % 1 }}`:                            "has no value",
		`{{ '%s' % (1, 2) }}`:                          "too few fields",
		`{{ '%y' % 1 }}`:                               "field that is not supported",
		`{{ '%999999999999d' % 1 }}`:                   "field that is not supported",
		`{{ '{:^9}'.format(1) }}`:                      "field that is not supported",
		`{{ '%d' % 'a' }}`:                             "takes a number",
		`{{ dict([[1, 2, 3]]) }}`:                      "dict takes pairs",
		`{{ cycler() }}`:                               "at least one argument",
		`{{ dict(*[], *[]) }}`:                         `unexpected "*"`,
		`{% for i in [1] %}{{ loop([]) }}{% endfor %}`: "not a macro or a known function",
		`{% for i in [1] %}{% set loop.x = 1 %}{% endfor %}`:                            "not a namespace",
		`{% set d = {'__namespace': 1} %}{% set d.x = d %}`:                             "not a namespace",
		"{{ " + strings.Repeat("1 < (", 40) + "1" + strings.Repeat(") < 1", 40) + " }}": "write two",
	} {
		_, err := render(t.Context(), source)
		assert.ErrorContains(t, err, want, source)
	}
}

func TestLimits(t *testing.T) {
	const (
		big   = `{% set big = 'x' * 1000000 %}`
		start = `{% set ns = namespace(v='xx') %}{% for i in range(1000) %}`
	)
	for name, source := range map[string]string{
		"long source":          strings.Repeat("x", MaxSource+1),
		"deep brackets":        "{{" + strings.Repeat("(", 20_000) + "}}",
		"deep blocks":          strings.Repeat("{% if 1 %}", 20_000),
		"long sum":             "{{ 1" + strings.Repeat("+1", 20_000) + "}}",
		"many signs":           "{{" + strings.Repeat(" -", 20_000) + "1 }}",
		"many nots":            "{{" + strings.Repeat(" not", 20_000) + " 1 }}",
		"many fields":          "{{ a" + strings.Repeat(".a", 20_000) + "}}",
		"recursion":            `{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`,
		"recursion in default": `{% macro f(a=f()) %}{% endmacro %}{{ f() }}`,
		"recursion by field":   `{% macro f(d) %}{{ d.f(d) }}{% endmacro %}{{ f({'f': f}) }}`,
		"range":                `{{ range(99999999999) }}`,
		"repeated string":      `{{ 'x' * 99999999999999 }}`,
		"repeated list":        big + `{{ [big] * 100000 }}`,
		"doubled string":       start + `{% set ns.v = ns.v ~ ns.v %}{% endfor %}`,
		"doubled block":        start + `{% set ns.v %}{{ ns.v }}{{ ns.v }}{% endset %}{% endfor %}`,
		"doubled list":         start + `{% set ns.v = [ns.v, ns.v] %}{% endfor %}`,
		"deep value":           start + `{% set ns.v = [ns.v] %}{% endfor %}`,
		"doubled escapes":      start + `{% set ns.v = ns.v | tojson %}{% endfor %}`,
		"output":               big + start + `{{ big }}{% endfor %}`,
		"replace":              big + `{{ big.replace('x', big) }}`,
		"join":                 big + `{{ range(100000) | join(big) }}`,
		"map":                  big + `{{ range(100000) | map('replace', '', big) }}`,
		"format":               big + `{{ ('{0}' * 100000).format(big) }}`,
		"indent":               `{{ 'a\nb' | indent(99999999999) }}`,
		"JSON indent":          `{{ [1] | tojson(indent=99999999999) }}`,
		"JSON separators":      big + `{{ range(100000) | tojson(separators=[big, big]) }}`,
		"recursive loop":       `{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}`,
		"recursion by caller":  `{% macro f() %}{{ caller(caller) }}{% endmacro %}{% call(c) f() %}{{ c(c) }}{% endcall %}`,
		"doubled varargs":      `{% macro f() %}{{ f(varargs, *varargs) }}{% endmacro %}{{ f(1) }}`,
		"doubled kwargs":       `{% macro f() %}{{ f(a=kwargs, b=kwargs) }}{% endmacro %}{{ f() }}`,
		"doubled tuple":        start + `{% set ns.v = (ns.v, ns.v) %}{% endfor %}`,
		"doubled dict":         start + `{% set ns.v = dict(a=ns.v, b=ns.v) %}{% endfor %}`,
		"doubled percent":      start + `{% set ns.v = '%s%s' % (ns.v, ns.v) %}{% endfor %}`,
		"doubled repr":         start + `{% set ns.v = [ns.v, '"'] | string %}{% endfor %}`,
		"percent":              big + `{{ '%(a)s' * 100000 % {'a': big} }}`,
		"percent width":        `{{ '%(a)99999d' * 100000 % {'a': 1} }}`,
		"words":                `{{ ('a ' * 8000000).split() }}`,
		"sort keys":            big + `{{ range(100000) | sort(attribute=',' * 1000000) }}`,
		"fields of namespaces": big + `{{ ([namespace(v=big)] * 100000) | join(attribute='v') }}`,
		"keys of namespaces":   big + `{{ ([namespace(v=[big])] * 100000) | unique(attribute='v') | list * 1000000 }}`,
		"characters":           big + `{% for c in big * 16 %}{% endfor %}`,
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := render(t.Context(), source)
			runtime.ReadMemStats(&after)
			require.ErrorContains(t, err, "the limit of")
			require.NotContains(t, err.Error(), "ran for longer")
			// This counts garbage too, so it is a multiple of the limit on what is kept.
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4*baseTotal))
		})
	}
}

// What changes after it was put in a list must not make that list endless, or larger than the limit.
func TestChangingValuesStaySmall(t *testing.T) {
	const ring = `{% set a = namespace() %}{% set b = namespace(other=[a]) %}{% set a.other = [b] %}`
	prompt, err := render(t.Context(), ring+`{{ a == b }} {{ a in b.other }} {{ ('' + a) | length < 99 }}`)
	require.NoError(t, err)
	require.Equal(t, "False True True", prompt)

	_, err = render(t.Context(), ring+`{{ a }}`)
	require.ErrorContains(t, err, "a namespace cannot be printed")

	prompt, err = render(t.Context(), `{% set c = cycler('', 'x' * 1000000) %}{% set all = [c] * 100 %}{{ c.next() }}{{ '' + all }}`)
	require.NoError(t, err)
	require.Less(t, len(prompt), 1000000)
}

const endless = `{% set r = range(100000) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}`

func TestEndlessLoopMeetsTheTimeLimit(t *testing.T) {
	template, err := New(endless, "", "")
	require.NoError(t, err)
	template.timeout = 10 * time.Millisecond
	_, err = template.Render(t.Context(), Conversation{})
	require.ErrorContains(t, err, "longer than the limit of 10ms")
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := render(ctx, endless)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestLimitsGrowWithTheMessages(t *testing.T) {
	content := strings.Repeat("x", baseValue+1)
	prompt, err := render(t.Context(), `{{ '<' + messages[0].content | trim + '>' }}`, Message{Role: "user", Content: content})
	require.NoError(t, err)
	require.Len(t, prompt, len(content)+2)
}

func FuzzTemplate(f *testing.F) {
	r := recorded(f)
	for _, c := range r.Cases {
		f.Add(c.Template)
	}
	f.Fuzz(func(t *testing.T, source string) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if prompt, err := render(ctx, source, r.Messages...); err != nil {
			require.Empty(t, prompt)
		}
	})
}
