package schema_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/sample"
	"github.com/jacquard/jacquard/internal/reply/schema"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// examples has schemas, each with values that a model must be free to write.
var examples = map[string][]string{
	`{}`:                 {`{"a": [1, -2.5e-3, "\u00e9\n", null], "aa": {"": true}}`, "[\n  1,\n  2\n]", `3.141592653589793`},
	`true`:               {`"中𝄞"`, `0`},
	`{"type": "object"}`: {`{}`, `{"a":1,"ab":2,"b":{"a":3}}`},
	`{"type": ["string", "null", "boolean"], "minLength": 2, "maxLength": 3}`:          {`"é中𝄞"`, `null`, `"\"\\"`},
	`{"type": "integer", "minimum": -12, "exclusiveMaximum": 250}`:                     {`-12`, `0`, `249`},
	`{"type": "integer", "minimum": 1000, "multipleOf": 7}`:                            {`1001`, `7000000000000000000`},
	`{"type": "number", "exclusiveMinimum": 0, "maximum": 1}`:                          {`1`, `1.00`, `0.00001`},
	`{"type": "number", "minimum": -0.35, "exclusiveMaximum": -0.3}`:                   {`-0.35`, `-0.3001`},
	`{"type": "number", "exclusiveMinimum": 0}`:                                        {`6.02e23`, `1E-5`},
	`{"allOf": [{"multipleOf": 0.25}, {"multipleOf": 0.1, "minimum": 99.1}]}`:          {`99.5`, `100`},
	`{"enum": [1, 12, "a", "a\"b", null, [1], {"x": 1.5}]}`:                            {`1`, `12`, `"a\"b"`, `{"x":1.5}`},
	`{"type": "string", "enum": ["a", "bb", "cc", 4], "minLength": 2, "pattern": "b"}`: {`"bb"`},
	`{"allOf": [{"enum": [1, 2.0, 3]}, {"enum": [2, 3, 4], "maximum": 2}]}`:            {`2.0`},
	`{"pattern": "^[A-Z]{2}-\\d{3,}$", "maxLength": 8}`:                                {`"AB-123"`, `"AB-12345"`},
	`{"pattern": "a.c|^\\s\\S$", "minLength": 2}`:                                      {`"xxa\"cxx"`, `"\té"`},
	`{"pattern": "^(aaa|é\\x01)+$", "minLength": 7, "maxLength": 8}`:                   {`"aaaé\u0001aaa"`},
	`{"pattern": "^[\\p{Han}\\x{1F600}-\\x{1F64F}][Kk]$"}`:                             {`"中k"`, `"😀K"`},
	`{"pattern": "^.{2,5}$", "minLength": 3}`:                                          {`"é<the"`},
	`{"format": "date-time"}`:                                                          {`"2024-02-29T23:59:59.5+01:00"`, `"2000-02-29T00:00:00Z"`},
	`{"format": "date"}`:                                                               {`"1999-12-31"`},
	`{"format": "time"}`:                                                               {`"08:30:00Z"`},
	`{"format": "duration"}`:                                                           {`"P1Y2M3DT4H5M6S"`, `"PT30M"`, `"P2W"`},
	`{"format": "email"}`:                                                              {`"first.last+tag@mail.example.org"`},
	`{"format": "hostname"}`:                                                           {`"localhost"`, `"a-b.example.com"`},
	`{"format": "ipv4"}`:                                                               {`"192.0.2.255"`},
	`{"format": "ipv6"}`:                                                               {`"2001:db8::1"`, `"::"`},
	`{"format": "uuid"}`:                                                               {`"123e4567-e89b-12d3-a456-426614174000"`},
	`{"format": "uri"}`:                                                                {`"https://example.com:8080/a%20b?c=d#e"`},
	`{"format": "uri-reference"}`:                                                      {`"/a/b?c"`},
	`{"prefixItems": [{"const": "x"}, {"type": "boolean"}], "items": {"type": "integer"}, "minItems": 3, "maxItems": 4}`: {`["x", true, 1, 2]`},
	`{"prefixItems": [{"type": "null"}], "items": false}`:                                                                {`[]`, `[null]`},
	`{"properties": {"a": {"type": "null"}, "b": {"type": "string"}, "no": false, "é\"": {}}, "required": ["b", "c"]}`: {
		`{"b":"","c":1}`, `{"a": null, "b": "x", "é\"": 1, "c": []}`},
	`{"properties": {"a": {"type": "null"}}, "additionalProperties": {"type": "boolean"}}`:                     {`{"a":null,"aa":true,"b":false}`},
	`{"type": "object", "propertyNames": {"enum": ["x", "y"]}, "additionalProperties": {"type": "integer"}}`:   {`{"x":1,"y":2}`, `{}`},
	`{"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"$ref": "#"}}`:           {`{"x":{"y":{}}}`},
	`{"oneOf": [{"type": "integer", "maximum": 0}, {"type": "number", "exclusiveMinimum": 0}, {"const": ""}]}`: {`-1`, `0.5`, `""`},
	`{"$defs": {"a/b": {"properties": {"x": {"type": "integer"}}, "required": ["x"]}},
		"allOf": [{"$ref": "#/$defs/a~1b"}, {"properties": {"x": {"minimum": 5}, "y": {"type": "null"}}}]}`: {`{"x":5,"y":null}`},
	// As pydantic writes a tree and a tagged union.
	`{"$defs": {"Node": {"type": "object", "title": "Node", "required": ["value", "next"], "additionalProperties": false, "properties": {
		"value": {"type": "number", "description": "Any"}, "next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}], "default": null},
		"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}}, "$ref": "#/$defs/Node"}`: {`{"value":1,"next":{"value":2,"next":null},"children":[]}`},
	`{"discriminator": {"propertyName": "kind"}, "oneOf": [
		{"type": "object", "properties": {"kind": {"const": "cat", "default": "cat"}, "lives": {"type": "integer"}}},
		{"type": "object", "properties": {"kind": {"const": "dog", "default": "dog"}}}]}`: {`{"kind":"cat","lives":9}`, `{"kind":"dog"}`},
	// A pattern beside a format, as zod writes an address.
	`{"format": "email", "pattern": "^[^x]+\\.org$", "maxLength": 12}`: {`"a.b@cd.org"`},
	// Sets, and keys by rule.
	`{"items": {"enum": ["a", "ab", 1, 12, null]}, "uniqueItems": true, "minItems": 5}`:                                       {`["ab", 12, "a", 1, null]`},
	`{"items": {"type": ["string", "integer"]}, "uniqueItems": true}`:                                                         {`["a", "a\n", "", 1, 10, -1]`},
	`{"properties": {"a": {"type": "null"}}, "patternProperties": {"^a": {"type": ["null", "boolean"]}}, "minProperties": 2}`: {`{"a":null,"ab":true}`},
	`{"propertyNames": {"anyOf": [{"const": "x"}, {"pattern": "^[ab]{1,2}$"}]}, "minProperties": 3, "maxProperties": 4}`:      {`{"x":1,"b":2,"ba":3}`},
	// Older drafts.
	`{"$schema": "http://json-schema.org/draft-04/schema#", "items": [{"type": "integer", "minimum": 0, "exclusiveMinimum": true, "maximum": 2}],
		"additionalItems": {"$ref": "#/definitions/x"}, "definitions": {"x": {"type": "null"}}}`: {`[1,null]`},
	// Each level doubles the readings of a text.
	`{"anyOf": [{"type": "array", "items": {"$ref": "#"}, "maxItems": 1}, {"type": "array", "items": {"$ref": "#"}, "maxItems": 2}]}`: {
		strings.Repeat("[", 40) + strings.Repeat("]", 40)},
}

// words has every byte, tokens that straddle the parts of JSON or of a character, and last the end token.
var words = sync.OnceValue(func() *tokenizer.Lexicon {
	pieces := strings.Split(`{" ": ":" ", "," "} "] }, ], }} [[ [{ [] {} true null false aa ab "a" "a":1,"a" 00 12 999 .5 -0 e9 \" \\ \n \u \u00 \ud8 é 中 😀 the a@b .com :// 02-29 T2`, " ")
	pieces = append(pieces, "\xe4\xb8", "\xad\"", "\xed\xa0", "\xf0\x9f", "\n  ", "    ", ` "`, "a\u2028", "abcd")
	for b := range 256 {
		pieces = append(pieces, string([]byte{byte(b)}))
	}
	spelled := make([][]byte, len(pieces)+1)
	for id, piece := range pieces {
		spelled[id] = []byte(piece)
	}
	return tokenizer.NewLexicon(len(spelled), func(id int32) []byte { return spelled[id] }, []int32{int32(len(pieces))})
})

// ramble has a model with random logits write as it likes for some tokens, and then try to end.
// It is not whole if that does not succeed either. No text on the way may be a dead end.
func ramble(t *testing.T, rule grammar.Rule, free int, random *rand.Rand) (text []byte, whole bool) {
	guide, end := grammar.NewGuide(rule, words(), nil), words().Ends[0]
	sampler, err := sample.New(sample.Settings{Temperature: 1, TopK: random.IntN(3) * 20, Seed: random.Uint64()}, int(end)+1)
	require.NoError(t, err)
	// Each model has its own tastes, so that some go deep and others long.
	tastes, logits := make([]float32, end+1), make([]float32, end+1)
	for i := range tastes {
		tastes[i] = 3 * float32(random.NormFloat64())
	}
	for n := 0; !guide.Done(); n++ {
		if n == free+400 {
			return text, false
		}
		if n == free {
			for token := range end {
				piece := words().Piece(token)
				if tastes[token] = 0; len(piece) == 1 && bytes.ContainsAny(piece, "]}abcgor1.@") {
					tastes[token] = 20
				} else if string(piece) == `"` {
					tastes[token] = 30
				}
			}
			tastes[end] = 40
		}
		copy(logits, tastes)
		token, err := sampler.Next(logits, nil, guide)
		require.NoError(t, err, "a dead end after %q", text)
		if n%8 == 0 && n <= free {
			checkMask(t, guide, text)
		}
		if token == end {
			break
		}
		guide.Take(token)
		text = append(text, words().Piece(token)...)
	}
	return text, true
}

// checkMask compares a mask, with its short cuts, to trying each token.
func checkMask(t *testing.T, guide *grammar.Guide, text []byte) {
	logits := make([]float32, words().Ends[0]+1)
	guide.Mask(logits)
	for token, logit := range logits {
		if allowed := guide.Allows(int32(token)); allowed == math.IsInf(float64(logit), -1) {
			t.Fatalf("after %q, the token %q is allowed: %v, but its mask is %v", text, words().Piece(int32(token)), allowed, logit)
		}
	}
}

type lookingAround struct{ *regexp2.Regexp }

func (r lookingAround) MatchString(text string) bool { return must(r.Regexp.MatchString(text)) }

func validator(source string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.UseRegexpEngine(func(source string) (jsonschema.Regexp, error) {
		compiled, err := regexp2.Compile(source, regexp2.RE2|regexp2.Unicode)
		return lookingAround{compiled}, err
	})
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // no files
	if err := compiler.AddResource("schema.json", document); err != nil {
		return nil, err
	}
	return compiler.Compile("schema.json")
}

func judge(t *testing.T, by *jsonschema.Schema, source string, text []byte) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	require.NoError(t, err, "%s: %q", source, text)
	require.NoError(t, by.Validate(value), "%s: %q", source, text)
	require.True(t, utf8.Valid(text), "%s: %q", source, text)
	require.Equal(t, tokens(text), tokens(must(json.Marshal(value))), "a key occurs twice in %q", text)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tokens(text []byte) (n int) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for decoder.UseNumber(); ; n++ {
		if _, err := decoder.Token(); err != nil {
			return n
		}
	}
}

func TestRandomModelsSatisfyTheExamples(t *testing.T) {
	for source, values := range examples {
		rule, err := schema.Compile([]byte(source))
		require.NoError(t, err, source)
		assert.True(t, rule.Enforced(), source)
		by := must(validator(source))
		for _, value := range values {
			judge(t, by, source, []byte(value))
			assert.True(t, grammar.Matches(rule, value), "%s: %s", source, value)
		}
		random, ended := rand.New(rand.NewPCG(1, 2)), 0
		for range 20 {
			if text, whole := ramble(t, rule, 1+random.IntN(60), random); whole {
				judge(t, by, source, text)
				ended++
			}
		}
		assert.GreaterOrEqual(t, ended, 10, source)
	}
}

// invent makes up a schema from few names and numbers, so that its keywords meet.
func invent(random *rand.Rand, depth int) any {
	pick := func(values ...any) any { return values[random.IntN(len(values))] }
	if depth == 0 || random.IntN(8) == 0 {
		return pick(true, true, false, map[string]any{"$ref": "#"}, map[string]any{"type": "integer"}, map[string]any{"const": "a"})
	}
	inner, s := func() any { return invent(random, depth-1) }, map[string]any{}
	for range 1 + random.IntN(4) {
		switch key := pick("type", "type", "enum", "properties", "properties", "required", "additionalProperties", "items", "prefixItems",
			"minItems", "maxItems", "minLength", "maxLength", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum",
			"multipleOf", "anyOf", "oneOf", "allOf", "propertyNames", "uniqueItems", "minProperties", "maxProperties", "patternProperties").(string); key {
		case "type":
			s[key] = pick("object", "object", "array", "string", "integer", "number", []any{"null", "number", "string"})
		case "enum":
			s[key] = []any{pick("a", "ab", 1, []any{}), pick("b", 2.5, -1, nil, map[string]any{"a": 1})}
		case "properties":
			s[key] = map[string]any{"a": inner(), pick("aa", "b").(string): inner()}
		case "uniqueItems":
			s[key], s["items"] = true, pick(map[string]any{"enum": []any{"a", "ab", 1, 12}}, map[string]any{"pattern": "^[a\x01\n]$"}, inner())
		case "patternProperties":
			s[key] = map[string]any{pick("^a", "^[ab]$").(string): inner()}
		case "required":
			s[key] = []any{pick("a", "aa", "b")}
		case "additionalProperties", "items", "propertyNames":
			s[key] = inner()
		case "prefixItems", "anyOf", "oneOf", "allOf":
			s[key] = []any{inner(), inner()}
		case "pattern":
			s[key] = pick("^a*$", "b", "^(ab|é)+$", `\d$`, `^.?"`)
		case "multipleOf":
			s[key] = pick(2, 3, 0.5, 0.03)
		case "minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties":
			s[key] = random.IntN(4)
		default:
			s[key] = pick(-10, -1.5, 0, 0.001, 1, 2.5, 99, 1e6)
		}
	}
	return s
}

func TestRandomModelsSatisfyRandomSchemas(t *testing.T) {
	const schemas = 1500
	random, compiled, ended := rand.New(rand.NewPCG(3, 4)), 0, 0
	for range schemas {
		source := must(json.Marshal(invent(random, 3)))
		if rule, err := schema.Compile(source); err == nil && rule.Enforced() {
			compiled++
			by := must(validator(string(source)))
			for range 2 {
				if text, whole := ramble(t, rule, 1+random.IntN(24), random); whole {
					judge(t, by, string(source), text)
					ended++
				}
			}
		}
	}
	assert.Greater(t, compiled, schemas/2)
	assert.Greater(t, ended, 2*compiled*9/10)
}

func TestWhatAModelMayNotWrite(t *testing.T) {
	for _, text := range []string{
		`{"a":1,"a":2}`, `{"a":1,"\u0061":2}`, `[1,]`, `01`, `-0`, `1.`, `1e999`, "\"\xff\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"", `"\ud800"`, "\"\n\"",
		"[  1]", "[\n\n1]", "[\n" + strings.Repeat(" ", 41) + "1]", strings.Repeat("[", 300) + strings.Repeat("]", 300),
	} {
		assert.False(t, grammar.Matches(must(schema.Compile([]byte(`{}`))), text), text)
	}
	rule := must(schema.Compile([]byte(`{"properties": {"why": {}, "answer": {}}, "required": ["why", "answer"]}`)))
	assert.False(t, grammar.Matches(rule, `{"answer":1,"why":2}`), "keys keep their order")
	assert.False(t, grammar.Matches(rule, `{"why":2,"answer":1,"more":3}`))
	rule = must(schema.Compile([]byte(`{"exclusiveMaximum": 1}`)))
	assert.False(t, grammar.Matches(rule, `0.99999999999999999`), "float64 reads it as 1")
}

func TestAFormatHasNoEscapes(t *testing.T) {
	var when time.Time
	require.Error(t, json.Unmarshal([]byte(`"2024-02-29\u005423:59:59Z"`), &when), "Go's own reader is the reason")
	for source, texts := range map[string][2]string{
		`{"format": "date-time"}`:                            {`"2024-02-29T23:59:59Z"`, `"2024-02-29\u005423:59:59Z"`},
		`{"format": "uri"}`:                                  {`"https://a.org/b"`, `"https:\/\/a.org/b"`},
		`{"allOf": [{"pattern": "^1"}, {"format": "ipv4"}]}`: {`"1.2.3.4"`, `"\u0031.2.3.4"`},
	} {
		rule := must(schema.Compile([]byte(source)))
		assert.True(t, grammar.Matches(rule, texts[0]), source)
		before, _, _ := strings.Cut(texts[1], `\`)
		assert.Empty(t, grammar.Start(rule).Read([]byte(before+`\`)...), source)
	}
	rule, random := must(schema.Compile([]byte(`{"format": "date-time"}`))), rand.New(rand.NewPCG(7, 8))
	for range 30 {
		text, _ := ramble(t, rule, 40, random)
		assert.NoError(t, json.Unmarshal(text, &when), "%s", text)
	}
}

func TestRefusalsNameTheKeywordAndThePlace(t *testing.T) {
	chain := func(n int, link string) string {
		var defs []string
		for i := range n {
			defs = append(defs, fmt.Sprintf(`"%d": %s`, i, strings.ReplaceAll(link, "NEXT", fmt.Sprintf(`{"$ref": "#/$defs/%d"}`, i+1))))
		}
		return fmt.Sprintf(`{"$ref": "#/$defs/0", "$defs": {%s, "%d": {}}}`, strings.Join(defs, ","), n)
	}
	for source, want := range map[string]string{
		``:    "not JSON",
		`[1]`: "at #, a schema must be an object",
		`{"properties": {"a/b": {"not": {"type": 1}}}}`:                                             `at #/properties/a~1b, "not" cannot be enforced; nor can it be checked`,
		`{"anyOf": [{}, {"if": {"multipleOf": 1e999999}}]}`:                                         `at #/anyOf/1, "if" cannot be enforced; nor can it be checked afterwards: it has a number`,
		`{"if": {}, "title": "` + strings.Repeat("x", 64<<10) + `"}`:                                "longer than 64 KiB",
		`{"if": {}, "then": {"format": "colour"}}`:                                                  `"colour" is unknown`,
		`{"$schema": "http://json-schema.org/draft-07/schema#", "dependentRequired": {"a": ["b"]}}`: "newer than the draft",
		`{"not": {"$ref": "file:///etc/hostname"}}`:                                                 "no URLLoader",
		`{"items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3}`:                        "no value",
		`{"propertyNames": {"pattern": "^[ab]$"}, "minProperties": 3}`:                              "no value",
		`{"format": "colour"}`:                   `"format" "colour"`,
		`{"pattern": "a(?=b"}`:                   `"pattern" cannot be enforced`,
		`{"type": "float"}`:                      `and not "float"`,
		`{"minLength": -1}`:                      `"minLength" must be a whole number`,
		`{"multipleOf": 0}`:                      "above 0",
		`{"minimum": 1e-999999999}`:              "float64",
		`{"$ref": "https://example.com/a.json"}`: "only pointers within",
		`{"$ref": "#/$defs/a"}`:                  "not in the schema",
		`{"anyOf": [{"$ref": "#"}]}`:             "circle",
		`false`:                                  "no value",
		`{"type": "integer", "minimum": 0.1, "maximum": 0.9}`:            "no value",
		`{"pattern": "^aaa$", "maxLength": 2}`:                           "no value",
		`{"required": ["a"], "additionalProperties": false}`:             "no value",
		`{"required": ["a"], "properties": {"a": {"$ref": "#"}}}`:        "no value",
		`{"minItems": 1, "items": {"minItems": 2, "maxItems": 1}}`:       "satisfies it, at #/items",
		strings.Repeat(`{"items":`, 65) + "{}" + strings.Repeat("}", 65): "limit of 64",
		`{"title": "` + strings.Repeat("x", schema.MaxSize) + `"}`:       "limit of 1 MiB",
		`{"minLength": 1e300}`:                                           "too complex",
		`{"pattern": "a.{40}$"}`:                                         "too complex",
		chain(20, `{"allOf": [NEXT, NEXT, NEXT]}`):                       "too complex",
		chain(20, `{"anyOf": [NEXT, NEXT]}`):                             "limit of 512",
		chain(10_000, `NEXT`):                                            "limit of 64",
	} {
		_, err := schema.Compile([]byte(source))
		assert.ErrorContains(t, err, want, "%.100s", source)
	}
}

func TestLargeSchemasCompile(t *testing.T) {
	var properties, names []string
	for i := range 5000 {
		names = append(names, fmt.Sprintf(`"p%d"`, i))
		properties = append(properties, names[i]+`: {"type": ["integer", "string"], "maxLength": 100000}`)
	}
	list := strings.Join(names, ",")
	source := `{"required": [` + list + `], "properties": {` + strings.Join(properties, ",") + `, "e": {"enum": [` + list + `]}}}`
	rule, err := schema.Compile([]byte(source))
	require.NoError(t, err)
	assert.True(t, grammar.Matches(rule, "{"+strings.Join(names, ":1,")+`:1,"e":"p4999"}`))
}

func arguments(source string, tagged, strict bool) (schema.Arguments, error) {
	var notation grammar.Notation
	if tagged {
		notation = grammar.Notation{KeyOpen: "<parameter=", KeyClose: ">\n", ValueClose: "\n</parameter>"}
	}
	return schema.NewCompiler().Arguments(must(jsontree.Parse([]byte(source))).(*jsontree.Object), notation, strict)
}

func TestStrictArgumentsAreEnforcedOrRefused(t *testing.T) {
	for source, want := range map[string]string{
		`{"properties": {"a": {"uniqueItems": true}}}`:                                `at #/properties/a, "uniqueItems" can be enforced only`,
		`{"properties": {"a": {"type": "dict"}}}`:                                     `"type" must be`,
		`{"properties": {"a": {"oneOf": [{"type": "integer"}, {"type": "number"}]}}}`: `"oneOf" cannot be enforced`,
		`{"properties": {"a": {"pattern": "a(?=b)"}}}`:                                `"pattern" cannot be enforced`,
		`{"properties": {"a": {"$ref": "other.json"}}}`:                               `"$ref"`,
		`{"properties": {"a": {"$id": "a", "$ref": "#"}}}`:                            `inner "$id"`,
		`{"const": {"a": 1}}`:                                                         `"const" cannot be enforced`,
		`{"type": "array"}`:                                                           `"type" must allow an object`,
		`{"required": ["a"], "properties": {"a": {"minimum": 2, "maximum": 1}}}`:      "no value that can be written satisfies it, at #/properties/a",
	} {
		for _, tagged := range []bool{false, true} {
			_, err := arguments(source, tagged, true)
			assert.ErrorContains(t, err, want, source)
			_, err = arguments(source, tagged, false)
			assert.NoError(t, err, source)
		}
	}
	strict := must(arguments(`{"properties": {"a": {"maximum": 3}, "b": {"type": "null"}}, "required": ["a", "b"]}`, false, true))
	assert.True(t, grammar.Matches(strict, `{"b":null,"a":3}`))
	assert.False(t, grammar.Matches(strict, `{"b":null,"a":4}`))
}

func TestTaggedValuesTakeTheTypeThatTheSchemaAllows(t *testing.T) {
	tag := func(name, value string) string {
		return "<parameter=" + name + ">\n" + value + "\n</parameter>\n"
	}
	for _, c := range [][3]string{
		{`{"type": "boolean"}`, "True", "true"},
		{`{"type": "boolean"}`, "False", "false"},
		{`{"type": "boolean"}`, "false", "false"},
		{`{"type": ["string", "null"]}`, "None", "null"},
		{`{"enum": ["x", true]}`, "True", "true"},
		{`{}`, "None", "null"},
		{`{"type": "array"}`, `[True, "None \" True", {"False": None}]`, `[true, "None \" True", {"False": null}]`},
		{`{"type": "string"}`, "True", `"True"`},
		{`{"type": ["string", "boolean"]}`, "None", `"None"`},
		{`{"type": ["string", "null"]}`, "None of them", `"None of them"`},
		{`{"const": false}`, "True", ""},
	} {
		got, ok := must(arguments(`{"properties": {"a": `+c[0]+`}}`, true, true)).JSON(tag("a", c[1]))
		if assert.Equal(t, c[2] != "", ok, c) && ok {
			assert.Equal(t, `{"a": `+c[2]+`}`, got, c)
		}
	}
	assert.False(t, grammar.Matches(must(arguments(`{}`, false, true)), `{"a": True}`), "a call in JSON stays JSON")

	either := must(arguments(`{"anyOf": [
		{"properties": {"by": {"const": "id"}, "key": {"type": "integer"}}},
		{"properties": {"by": {"const": "name"}, "key": {"type": "string"}}}]}`, true, true))
	got, _ := either.JSON(tag("key", "7") + tag("by", "name"))
	assert.JSONEq(t, `{"key": "7", "by": "name"}`, got)
}

func TestArgumentsKeepWhatCanBeEnforced(t *testing.T) {
	compile := func(source string) schema.Arguments {
		return must(arguments(source, false, false))
	}
	some := compile(`{"properties": {"a": {"type": "array", "uniqueItems": true}, "b": {"type": "null"}}, "required": ["a", "b"]}`)
	texts := []string{`{"b":null,"a":[1,1]}`, `{"a":1,"b":null}`, `{"a":[]}`, `{"a":[],"a":[],"b":null}`}
	assert.Equal(t, texts[:1], slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !grammar.Matches(some, text) }))
	none := compile(`{"properties": {"a": {"type": "dict"}}}`)
	assert.True(t, grammar.Matches(none, `{"z":1}`))
	assert.False(t, grammar.Matches(none, `[]`))
}

func FuzzSchema(f *testing.F) {
	for source := range examples {
		f.Add(source, uint64(len(source)))
	}
	f.Fuzz(func(t *testing.T, source string, seed uint64) {
		rule, err := schema.Compile([]byte(source))
		if err != nil {
			return
		}
		text, ok := ramble(t, rule, 1+int(seed%32), rand.New(rand.NewPCG(seed, 0)))
		// The validator refuses some that we take, such as those with a faulty annotation.
		if by, err := validator(source); ok && err == nil && rule.Check(string(text)) == nil {
			judge(t, by, source, text)
		}
	})
}
