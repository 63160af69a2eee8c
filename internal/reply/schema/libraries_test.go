package schema_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/schema"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// written is a schema as a library wrote it, with a value that the library takes. testdata/record.py records them.
type written struct {
	Library, Name string
	Schema, Value json.RawMessage
}

func libraries(t *testing.T) (all []written) {
	for line := range bytes.Lines(must(os.ReadFile("testdata/libraries.jsonl"))) {
		var w written
		require.NoError(t, json.Unmarshal(line, &w))
		all = append(all, w)
	}
	require.Greater(t, len(all), 200)
	return all
}

// passed lists what random models wrote under a schema, and was not reported.
func passed(t *testing.T, s schema.Schema, tries int) (texts [][]byte) {
	random := rand.New(rand.NewPCG(5, 6))
	for range tries {
		if text, whole := ramble(t, s, 1+random.IntN(40), random); whole && s.Check(string(text)) == nil {
			texts = append(texts, text)
		}
	}
	return texts
}

func TestEverySchemaOfPydanticAndZodIsEnforcedOrChecked(t *testing.T) {
	var checked []string
	judged := 0
	for _, w := range libraries(t) {
		s, err := schema.Compile(w.Schema)
		require.NoError(t, err, w.Name)
		assert.True(t, grammar.Matches(s, string(w.Value)), w.Name)
		assert.NoError(t, s.Check(string(w.Value)), w.Name)
		if !s.Enforced() {
			checked = append(checked, w.Library+": "+w.Name)
		}
		by := must(validator(string(w.Schema)))
		for _, text := range passed(t, s, 4) {
			judge(t, by, string(w.Schema), text)
			judged++
		}
	}
	assert.Greater(t, judged, 700)
	assert.Equal(t, []string{
		"pydantic: word boundary", "pydantic: regex", "pydantic: ipv6 network", "pydantic: any network", "pydantic: json text",
		"pydantic: set of models", "pydantic: union by function",
		`zod 4: z.string().regex(/^(\w)\1$/)`, `zod 3: z.string().regex(/^(\w)\1$/)`, "zod 4: z.string().emoji()", "zod 3: z.string().emoji()",
		"zod 4: z.string().duration()", "zod 4: z.xor([z.string().min(2), z.string().max(4)])",
	}, checked)
}

func TestPydanticTakesWhatItsSchemasLetThrough(t *testing.T) {
	python := testenv.Python(t)
	// These ask for more than their schemas say.
	beyond := []string{
		"file path", "directory path", "postgres", "base64", "complex", "decimal", "money", "positive decimal", "byte size", "union by function",
	}
	var lines bytes.Buffer
	for _, w := range libraries(t) {
		if w.Library == "pydantic" && !slices.Contains(beyond, w.Name) {
			for _, text := range passed(t, must(schema.Compile(w.Schema)), 8) {
				fmt.Fprintf(&lines, "%s\n", must(json.Marshal([]string{w.Name, string(text)})))
			}
		}
	}
	const wrong = `["ipv4 network","\"192.0.2.1/24\""]` + "\n"
	lines.WriteString(wrong)
	cmd := exec.CommandContext(t.Context(), python, "testdata/record.py", "judge")
	cmd.Stdin = &lines
	refused, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", refused)
	assert.Equal(t, wrong, string(refused))
}

func TestWhatCannotBeEnforcedIsReported(t *testing.T) {
	for _, c := range [][4]string{
		{`{"properties": {"a/b": {"not": {"type": "null"}}}}`, `{"a/b":1}`, `{"a/b":null}`, `at '/a~1b': 'not' failed`},
		{`{"items": {"type": "number"}, "uniqueItems": true}`, `[1,2]`, `[1,1.0]`, "items at 0 and 1 are equal"},
		{`{"oneOf": [{"type": "integer"}, {"type": "number"}]}`, `1.5`, `1`, "'oneOf' failed"},
		{`{"if": {"maximum": 5}, "then": {"multipleOf": 2}, "type": "integer"}`, `7`, `3`, "multipleOf"},
		{`{"type": "object", "dependentRequired": {"a": ["b"]}}`, `{"b":1}`, `{"a":1}`, "'b' required"},
		{`{"type": "array", "contains": {"const": 1}}`, `[2,1]`, `[2]`, "must be 1"},
		{`{"patternProperties": {"a": {"type": "null"}, "b": {"const": 1}}}`, `{"a":null}`, `{"b":2}`, "at '/b'"},
		{`{"pattern": "^(\\w)\\1$"}`, `"aa"`, `"ab"`, "does not match pattern"},
		{`{"format": "regex", "type": "string"}`, `"a(b)"`, `"a(b"`, "regex"},
		{`{"format": "ipv6network"}`, `"2001:db8::/32"`, `"2001:db8::1/32"`, "host bits"},
		{`{"type": "string", "contentMediaType": "application/json"}`, `"[1]"`, `"[1"`, "application/json"},
		{`{"type": "string", "contentMediaType": "application/json", "contentSchema": {"minimum": 0}}`, `"1"`, `"1e9999999"`, "float64"},
		{`{"type": "array", "contains": {"format": "base64"}}`, `["YQ=="]`, `["Y"]`, "base64"},
	} {
		s := must(schema.Compile([]byte(c[0])))
		assert.True(t, grammar.Matches(s, c[1]) && grammar.Matches(s, c[2]), c[0])
		assert.NoError(t, s.Check(c[1]), c[0])
		assert.ErrorContains(t, s.Check(c[2]), c[3], c[0])
	}
}

func TestACheckThatWouldTakeForEverIsNoPass(t *testing.T) {
	const doubling = `{"not": {"$ref": "#/$defs/a"}, "$defs": {"a": {"items": {"$ref": "#/$defs/a"}, "contains": {"$ref": "#/$defs/a"}, "minItems": 2}}}`
	assert.ErrorContains(t, must(schema.Compile([]byte(doubling))).Check(strings.Repeat("[", 60)+strings.Repeat("]", 60)), "takes too long")
}

func TestSetsAndKeysNeverRepeat(t *testing.T) {
	for source, texts := range map[string][]string{
		`{"items": {"enum": ["a", "ab", 1, 12]}, "uniqueItems": true}`:              {`["a","a"`, `["ab",1,"ab`, `[1,12,1`, `[1,12,"a","ab",`, `[1,1]`},
		`{"items": {"type": "string"}, "uniqueItems": true}`:                        {`["a/","a/"`, `["\u`, `["\/`},
		`{"items": {"pattern": "^[ab]$"}, "uniqueItems": true}`:                     {`["\`, `["a","b",`},
		`{"propertyNames": {"pattern": "^[ab]$"}, "minProperties": 2}`:              {`{}`, `{"a":1}`, `{"a":1,"a`, `{"a":1,"b":2,`, `{"c`},
		`{"properties": {"a": {}, "b": {}, "c": {}}, "minProperties": 2}`:           {`{"c`, `{"a":1}`},
		`{"properties": {"a": {}, "b": {}}, "required": ["b"], "maxProperties": 1}`: {`{"a`},
	} {
		s := must(schema.Compile([]byte(source)))
		for _, text := range texts {
			assert.Empty(t, grammar.Start(s).Read([]byte(text)...), "%s: %s", source, text)
		}
	}
}
