package reply

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/samber/lo"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/chat"
	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/sample"
	"github.com/jacquard/jacquard/internal/reply/schema"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	think      = chat.Thought{Open: "<think>", Close: "</think>"}
	parameters = map[string]string{
		"say": `{"type": "object", "required": ["text"], "additionalProperties": false, "properties": {
			"text": {"type": "string"}, "times": {"type": "integer", "minimum": 1}, "to": {"type": ["string", "null"]},
			"tone": {"enum": ["", "dry", "1"]}, "code": {"pattern": "^[a-c]{2}$"}, "tags": {"type": "array", "items": {"type": "string"}}}}`,
		"say_nothing": `{"type": "object", "properties": {}, "additionalProperties": false}`,
		"open":        `{"type": "object"}`,
	}
)

func formOf(format chat.CallFormat) Form {
	return formWith(format, func(string) (int32, bool) { return 0, false })
}

func formWith(format chat.CallFormat, find Finder) Form {
	var tools []chat.Tool
	for _, name := range []string{"say", "say_nothing", "open"} {
		tools = append(tools, chat.Tool{Name: name, Parameters: must(jsontree.Parse([]byte(parameters[name]))).(*jsontree.Object)})
	}
	form := Form{Thought: think, MayThink: true, Tools: must(NewTools(format, tools, false, find))}
	if format == chat.HarmonyCalls {
		form.Thought = chat.HarmonyThought
	}
	return form
}

// outcome is a whole reply, with each call as its name and arguments.
type outcome struct {
	reasoning, text string
	calls           []string
}

// ordinary is the token of a piece that is no marker's.
const ordinary = -1

// withTokens gives each of a form's markers a token. A piece that is just such a marker then stands for that token.
func withTokens(form Form) Form {
	id := int32(0)
	form.FindMarkers(func(string) (int32, bool) { id++; return id, true })
	return form
}

func parse(t *testing.T, form Form, stops []string, pieces ...string) outcome {
	return parseAnd(t, (*Parser).Flush, form, stops, pieces)
}

func parseAnd(t *testing.T, end func(*Parser) Parts, form Form, stops, pieces []string) (o outcome) {
	p := NewParser(form, stops)
	add := func(parts Parts) {
		if !utf8.ValidString(parts.Text) || !utf8.ValidString(parts.Reasoning) {
			t.Fatalf("%q gives %+v", pieces, parts)
		}
		o.reasoning, o.text = o.reasoning+parts.Reasoning, o.text+parts.Text
		for _, call := range parts.Calls {
			o.calls = append(o.calls, call.Name+" "+string(call.Arguments))
		}
	}
	for _, piece := range pieces {
		token := int32(ordinary)
		for _, marker := range form.Markers {
			if marker.Text == piece {
				token = marker.ID
			}
		}
		add(p.Write(token, []byte(piece)))
	}
	add(end(p))
	return o
}

func bytesOf(text string) (pieces []string) {
	for i := range len(text) {
		pieces = append(pieces, text[i:i+1])
	}
	return pieces
}

type example struct {
	form Form
	text string
	want outcome
	// faulty is for what the form's rule keeps a model from writing.
	faulty bool
}

func examples() []example {
	qwen, tagged, llama := formOf(chat.QwenCalls), formOf(chat.TaggedCalls), formOf(chat.LlamaCalls)
	either := qwen
	either.Answer = must(schema.Compile([]byte(`{"type": "array"}`)))
	const (
		tricky = `{"times": 2, "text": "}} é\"</tool_call><tool_call></think>𝄞 {"}`
		say    = "<tool_call>\n{\"name\": \"say\", \"arguments\": " + tricky + "}\n</tool_call>"
		quiet  = `<tool_call>{"name":"say_nothing","arguments":{}}</tool_call>`
	)
	all := []example{
		{form: Form{}, text: " <think>a</think> ", want: outcome{text: " <think>a</think> "}},
		{form: Form{Thought: think}, text: "\n<think>\né < b </thin\n</think>\n\nc <think> ", want: outcome{"é < b </thin", "c <think> ", nil}},
		{form: Form{Thought: think}, text: "<think>\n\n</think>\n\nc", want: outcome{text: "c"}},
		{form: Form{Thought: think}, text: " <thin", want: outcome{text: " <thin"}},
		{form: Form{Thought: think, Thinking: true}, text: "a </th", want: outcome{reasoning: "a </th"}},
		{form: qwen, text: say, want: outcome{calls: []string{"say " + tricky}}},
		{form: qwen, text: "<think>Use <tool_call>.</think>\n\n1 << 2 <tool>\n\n" + say + "\n" + quiet + "\n",
			want: outcome{"Use <tool_call>.", "1 << 2 <tool>", []string{"say " + tricky, "say_nothing {}"}}},
		{form: qwen, text: "<think>Hm.\n" + say + "\n" + quiet, want: outcome{"Hm.", "", []string{"say " + tricky, "say_nothing {}"}}},
		{form: qwen, text: "<think>" + quiet + "\n</think>\n" + quiet, want: outcome{calls: []string{"say_nothing {}", "say_nothing {}"}}},
		{form: qwen, text: `<think><tool_call>{"to": 1}`, want: outcome{reasoning: `<tool_call>{"to": 1}`}, faulty: true},
		{form: either, text: "<think>Hm" + quiet, want: outcome{"Hm", "", []string{"say_nothing {}"}}},
		{form: tagged, text: "<think><tool_call><b><tool_call>\n<function=open>\n<parameter=a>\nNone\n</parameter>\n</function>\n</tool_call>",
			want: outcome{"<tool_call><b>", "", []string{`open {"a": null}`}}},
		{form: llama, text: `<think>{"name": "open", "parameters": {}}?<|python_tag|>{"name": "open", "parameters": {}}`,
			want: outcome{`{"name": "open", "parameters": {}}?`, "", []string{"open {}"}}},
		{form: qwen, text: " No call <tool_call \n", want: outcome{text: " No call <tool_call \n"}},
		{form: qwen, text: `<tool_call>{"name": ` + quiet, want: outcome{"", `<tool_call>{"name":`, []string{"say_nothing {}"}}, faulty: true},
		{form: either, text: quiet + "\n" + quiet, want: outcome{calls: []string{"say_nothing {}", "say_nothing {}"}}},
		{form: either, text: ` ["<tool_call>"]`, want: outcome{text: `["<tool_call>"]`}},
		{form: tagged, text: "So:\n\n<tool_call>\n<function=say>\n<parameter=tags>\n[\"</parameter>\"]\n</parameter>\n" +
			"<parameter=text>\n 12 \"}\n</tool_call>\n</function>é\n\n</parameter>\n<parameter=to>\nnull\n</parameter>\n" +
			"<parameter=tone>\n1\n</parameter>\n<parameter=times>\n1\n</parameter>\n</function>\n</tool_call>\n" +
			"<tool_call>\n<function=say_nothing>\n</function>\n</tool_call>",
			want: outcome{"", "So:", []string{
				`say {"tags": ["</parameter>"], "text": " 12 \"}\n</tool_call>\n</function>é\n", "to": null, "tone": "1", "times": 1}`, "say_nothing {}"}}},
		{form: tagged, text: "<tool_call>\n<function=open>\n<parameter=a>\n1\n</parameter>\n<parameter=b>\n\n</parameter>\n</function>\n</tool_call>",
			want: outcome{calls: []string{`open {"a": 1, "b": ""}`}}},
		{form: llama, text: `{"name": "say", "parameters": ` + tricky + `}`, want: outcome{calls: []string{"say " + tricky}}},
		{form: llama, text: `<|python_tag|>{"type": "function", "name": "open", "parameters": {"Name": 1}}`, want: outcome{calls: []string{`open {"Name": 1}`}}},
		{form: llama, text: `{"name": "sayid", "age": 3}`, want: outcome{text: `{"name": "sayid", "age": 3}`}},
		{form: llama, text: `Write {"name": "open", "parameters": {}}`, want: outcome{text: `Write {"name": "open", "parameters": {}}`}},
	}
	// Nothing is lost of a call that the model leaves unfinished or malformed.
	for _, text := range []string{
		"a\n" + say[:len(say)-1], `<tool_call>{"name": "shout", "arguments": {}}</tool_call>`, `<tool_call>{"name": "say", "arguments": {}}</tool_call>`,
	} {
		all = append(all, example{qwen, text, outcome{text: text}, true})
	}
	const unsound = `{"name": "say", "parameters": {"text": 1}}`
	return append(all, example{llama, unsound, outcome{text: unsound}, true})
}

func TestRepliesAtEverySplit(t *testing.T) {
	for _, e := range examples() {
		for cut := range len(e.text) + 1 {
			require.Equal(t, e.want, parse(t, e.form, nil, e.text[:cut], e.text[cut:]), "%q at %d", e.text, cut)
		}
		require.Equal(t, e.want, parse(t, e.form, nil, bytesOf(e.text)...), e.text)
		if rule := e.form.Rule(); rule != nil {
			assert.Equal(t, !e.faulty, grammar.Matches(rule, e.text), e.text)
		}
	}
}

var markerOrByte = regexp.MustCompile(`(?s)</?think>|</?tool_call>|<\|python_tag\|>|.`)

func TestRepliesWhoseMarkersAreTokens(t *testing.T) {
	for _, e := range examples() {
		form, pieces := withTokens(e.form), markerOrByte.FindAllString(e.text, -1)
		require.Equal(t, e.want, parse(t, form, nil, pieces...), e.text)
		if rule := form.Rule(); rule != nil {
			assert.Equal(t, !e.faulty, form.Markers.Read(grammar.Start(rule), []byte(form.Markers.Spell(e.text))...).MayEnd(), e.text)
		}
	}
}

func TestHarmonysMessages(t *testing.T) {
	const (
		next = "<|end|><|start|>assistant"
		call = "<|channel|>commentary to=functions.open<|message|>{}"
	)
	form := formOf(chat.HarmonyCalls)
	for _, e := range []example{
		{form, "<|channel|>analysis<|message|>a <|en" + next + "<|channel|>commentary<|message|>b" + next + call, outcome{"a <|en", "b", []string{"open {}"}}, false},
		{form, "<|channel|>final<|message|>a<|end|>", outcome{text: "a"}, false},
		{form, "<|channel|>analysis to=browser.search<|message|>{}", outcome{reasoning: "{}"}, true},
		{form, "No header.", outcome{text: "No header."}, true},
		{form, call[:len(call)-1] + "]", outcome{text: call[:len(call)-1] + "]"}, true},
	} {
		assert.Equal(t, e.want, parse(t, form, nil, bytesOf(e.text)...))
		assert.Equal(t, !e.faulty, grammar.Matches(form.Rule(), e.text), e.text)
		isStart(t, form, bytesOf(e.text))
	}
}

func TestAMarkerSpelledInOtherTokensIsText(t *testing.T) {
	const body = `{"name": "open", "arguments": {}}`
	for _, c := range []struct {
		format chat.CallFormat
		pieces []string
		want   outcome
	}{
		{chat.QwenCalls, []string{"<tool", "_call>", body, "</tool", "_call>"}, outcome{text: "<tool_call>" + body + "</tool_call>"}},
		{chat.QwenCalls, []string{"<", "think>", "a", "</think>", "b"}, outcome{text: "<think>a</think>b"}},
		{chat.QwenCalls, []string{"<think>", "a</think>b", "</think>", "c"}, outcome{"a</think>b", "c", nil}},
		{chat.QwenCalls, []string{"<think>", "<tool_call>" + body, "</tool_call>"}, outcome{reasoning: "<tool_call>" + body + "</tool_call>"}},
		{chat.QwenCalls, []string{"\xf8", "a", "\xf9", "\xfa"}, outcome{text: "\ufffda\ufffd\ufffd"}},
		{chat.LlamaCalls, []string{"<|python", "_tag|>", "x"}, outcome{text: "<|python_tag|>x"}},
	} {
		assert.Equal(t, c.want, parse(t, withTokens(formOf(c.format)), nil, c.pieces...), "%q", c.pieces)
	}
}

// isStart checks that each part of a reply that was cut is the start of that part of the whole.
func isStart(t *testing.T, form Form, pieces []string) {
	whole := parse(t, form, nil, pieces...)
	for n := range pieces {
		cut := parseAnd(t, (*Parser).Cut, form, nil, pieces[:n])
		if !strings.HasPrefix(whole.text, cut.text) || !strings.HasPrefix(whole.reasoning, cut.reasoning) ||
			len(cut.calls) > len(whole.calls) || !slices.Equal(cut.calls, whole.calls[:len(cut.calls)]) {
			t.Fatalf("%q gives %q, but its first %d pieces give %q", pieces, whole, n, cut)
		}
	}
}

func TestACutReplyIsTheStartOfTheWhole(t *testing.T) {
	for _, e := range examples() {
		isStart(t, e.form, bytesOf(e.text))
		isStart(t, withTokens(e.form), markerOrByte.FindAllString(e.text, -1))
	}
}

func TestTextIsNotHeldLongerThanItMustBe(t *testing.T) {
	assert.Equal(t, "One two", NewParser(formOf(chat.QwenCalls), nil).Write(ordinary, []byte("One two <tool")).Text)
	unfinished := `{"name": "x`
	assert.Equal(t, unfinished, NewParser(formOf(chat.LlamaCalls), nil).Write(ordinary, []byte(unfinished)).Text)
	assert.Equal(t, "One", NewParser(Form{Thought: think}, nil).Write(ordinary, []byte("<think>One </")).Reasoning)
}

func TestStopStringsEndOnlyFreeText(t *testing.T) {
	const call = `<tool_call>{"name": "say", "arguments": {"text": "END"}}</tool_call>`
	form, stops := formOf(chat.QwenCalls), []string{"END"}
	assert.Equal(t, outcome{"END", "a", []string{`say {"text": "END"}`}}, parse(t, form, stops, "<think>END</think>a"+call))
	assert.Equal(t, outcome{text: "a"}, parse(t, form, stops, "aEND"+call))
}

// among finds markers in a list of pieces, or none.
func among(pieces []string, tokens bool) Finder {
	return func(text string) (int32, bool) {
		id := slices.Index(pieces, text)
		return int32(id), id >= 0 && tokens
	}
}

// Whatever a model wants, its calls are whole and fit their schemas.
func TestRandomModelsCallToolsSoundly(t *testing.T) {
	pieces := append(strings.Split("<think> </think> <tool_call> </tool_call> <|python_tag|> </parameter> <parameter= </function> }} \": é say", " "), "\n</parameter>\n")
	const ends = `<|"|> <tool_call|> </arg_key> </arg_value> </tool_call> ｜DSML｜ </ <|end|> : [TOOL_CALLS]`
	pieces = slices.Concat(pieces, strings.Fields(`<|tool_call> <arg_key> <arg_value> [ARGS] [CALL_ID] <|start|> <|channel|> <|message|> </｜DSML｜parameter>`))
	pieces = lo.Uniq(append(pieces, strings.Fields(ends)...))
	for b := range 256 {
		pieces = append(pieces, string([]byte{byte(b)}))
	}
	end, closers := int32(len(pieces)), []string{"", `"`, "}", "]", ">", "</think>", "</function>", "\n</parameter>\n"}
	pieces, closers = append(pieces, ""), slices.Concat(closers, strings.Fields(ends), []string{"</｜DSML｜parameter>"})
	words := tokenizer.NewLexicon(len(pieces), func(id int32) []byte { return []byte(pieces[id]) }, []int32{end})
	judges := map[string]*jsonschema.Schema{}
	for name, source := range parameters {
		compiler := jsonschema.NewCompiler()
		require.NoError(t, compiler.AddResource(name, must(jsonschema.UnmarshalJSON(strings.NewReader(source)))))
		judges[name] = compiler.MustCompile(name)
	}
	random, logits := rand.New(rand.NewPCG(5, 6)), make([]float32, len(pieces))
	for _, format := range slices.Sorted(maps.Keys(formats)) {
		opening, unforced := slices.Index(pieces, formats[format].open), 0
		for round := range 60 {
			find := among(pieces, round%5 < 3)
			form := formWith(format, find)
			form.MustCall, form.Thinking = round%2 == 0, round%3 == 0
			form.FindMarkers(find)
			guide, sampler := grammar.NewGuide(form.Rule(), words, form.Markers), must(sample.New(sample.Settings{}, len(pieces)))
			var written []string
			for free := 20 + random.IntN(60); !guide.Done(); {
				require.Less(t, len(written), 2000, "%q", written)
				for id, piece := range pieces {
					if logits[id] = random.Float32(); len(piece) > 1 {
						logits[id] += 0.02
					}
					if len(written) > free && slices.Contains(closers, piece) {
						logits[id] += 0.7
					}
				}
				if round%4 == 1 && written == nil && opening >= 0 {
					logits[opening] = 2 // so that some calls are the model's own idea
				}
				token := must(sampler.Next(logits, nil, guide))
				if token == end {
					break
				}
				guide.Take(token)
				written = append(written, pieces[token])
			}
			o := parse(t, form, nil, written...)
			if form.MustCall {
				require.NotEmpty(t, o.calls, "%q", written)
				require.Empty(t, o.text, "%q", written)
			} else if unforced += len(o.calls); format != chat.LlamaCalls && !form.harmony() {
				require.NotContains(t, o.text, form.Tools.open, "%q", written)
			}
			requireValid(t, judges, o.calls)
		}
		assert.True(t, unforced > 0 || opening < 0 || format == chat.HarmonyCalls, format)
	}
}

func requireValid(t *testing.T, judges map[string]*jsonschema.Schema, calls []string) {
	for _, call := range calls {
		name, arguments, _ := strings.Cut(call, " ")
		require.NoError(t, judges[name].Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(arguments)))), call)
	}
}

func FuzzParser(f *testing.F) {
	all := examples()
	for i, e := range all {
		f.Add(uint8(i), e.text)
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		form := all[int(which)%len(all)].form
		whole := parse(t, form, nil, text)
		require.Equal(t, whole, parse(t, form, nil, bytesOf(text)...))
		if len(text) < 300 { // it is read once for each cut
			isStart(t, form, bytesOf(text))
			isStart(t, withTokens(form), markerOrByte.FindAllString(text, -1))
		}
		for _, call := range whole.calls {
			_, arguments, _ := strings.Cut(call, " ")
			require.True(t, json.Valid([]byte(arguments)), call)
		}
		if whole.calls == nil && !form.Thinking && utf8.ValidString(text) && !strings.Contains(text, think.Open) {
			require.Equal(t, strings.TrimSpace(text), strings.TrimSpace(whole.text))
		}
	})
}
