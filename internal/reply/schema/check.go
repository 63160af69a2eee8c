package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/samber/lo"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// A schema can take a validator exponential time, and a request brings its own. These bound that.
const (
	maxCheckedSize = 64 << 10
	maxCheckTime   = 2 * time.Second
	// A value may meet so many subschemas, and so many more for each of its bytes.
	baseVisits, visitsPerByte = 1 << 16, 64
)

var errUnchecked = errors.New("checking it against the schema takes too long; simplify the schema")

// checker validates whole values, for the keywords that no rule enforces. It serves one goroutine at a time.
type checker struct {
	schema   *jsonschema.Schema
	visits   int // that are left
	deadline time.Time
}

// Validator returns a check of any JSON text against all of a schema. No schema allows anything.
func Validator(text []byte) (func(value []byte) error, error) {
	if text = bytes.TrimSpace(text); len(text) == 0 || string(text) == "null" {
		text = []byte("true")
	}
	source, err := Parse(text)
	if err != nil {
		return nil, err
	}
	c, err := newChecker(source)
	return c.check, err
}

func newChecker(source any) (*checker, error) {
	text := jsontree.Spell(source)
	if len(text) > maxCheckedSize {
		return nil, fmt.Errorf("the schema is longer than %d KiB", maxCheckedSize>>10)
	}
	document, err := readValue([]byte(text))
	if err != nil {
		return nil, err
	}
	c, compiler := &checker{}, jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // which has none: no file or address is ever opened
	compiler.UseRegexpEngine(c.compilePattern)
	compiler.AssertFormat()
	compiler.AssertContent()
	compiler.RegisterContentMediaType(&jsonschema.MediaType{Name: "application/json", UnmarshalJSON: readValue, Validate: func(text []byte) error {
		_, err := readValue(text)
		return err
	}})
	for name := range formats {
		if !slices.Contains(standardFormats, name) {
			compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(value any) error { return checkFormat(name, value) }})
		}
	}
	var all []*jsonschema.Schema
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{
		URL: "urn:jacquard:visits", Schema: &jsonschema.Schema{Bool: new(true)},
		// The vocabulary has no keywords, and only gets to see every subschema.
		Compile: func(at *jsonschema.CompilerContext, keywords map[string]any) (jsonschema.SchemaExt, error) {
			all = append(all, at.Enqueue(nil))
			return nil, checkable(keywords, at.Enqueue(nil).DraftVersion)
		},
	})
	const name = "jacquard:///schema"
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	if c.schema, err = compiler.Compile(name); err != nil {
		return nil, errors.New(printable.Clip(strings.Join(strings.Fields(err.Error()), " "), 300))
	}
	for _, part := range all {
		c.countVisits(part)
	}
	return c, nil
}

// checkable finds what the validator would pass over in silence.
func checkable(keywords map[string]any, draft int) error {
	for name, since := range map[string]int{
		"contains": 6, "propertyNames": 6, "const": 6, "if": 7, "dependentRequired": 2019, "dependentSchemas": 2019, "unevaluatedItems": 2019,
		"unevaluatedProperties": 2019, "minContains": 2019, "maxContains": 2019, "prefixItems": 2020, "$dynamicRef": 2020,
	} {
		if _, used := keywords[name]; used && draft < since {
			return fmt.Errorf(`%q is newer than the draft that "$schema" names`, name)
		}
	}
	if name, ok := keywords["format"].(string); ok {
		if _, spelledOut := keywords["pattern"]; !knownFormat(name, spelledOut) {
			return fmt.Errorf(`the "format" %.40q is unknown`, name)
		}
	}
	return nil
}

// readValue refuses a number that the validator would fail on, or work at for ever.
func readValue(text []byte) (any, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	if hasHugeNumber(value) {
		return nil, errors.New("it has a number that float64 cannot hold")
	}
	return value, nil
}

// countVisits goes by way of the format, which is tested before a subschema's parts are entered.
func (c *checker) countVisits(part *jsonschema.Schema) {
	own := jsonschema.Format{Validate: func(any) error { return nil }}
	if part.Format != nil {
		own = *part.Format
	}
	part.Format = &jsonschema.Format{Name: own.Name, Validate: func(value any) error {
		if c.visits--; c.spent() {
			return errUnchecked
		}
		return own.Validate(value)
	}}
}

func (c *checker) spent() bool { return c.visits < 0 || time.Now().After(c.deadline) }

func (c *checker) check(text []byte) error {
	value, err := readValue(text)
	if err != nil {
		return err
	}
	c.visits, c.deadline = baseVisits+visitsPerByte*len(text), time.Now().Add(maxCheckTime)
	err = c.schema.Validate(value)
	if c.spent() {
		return errUnchecked
	}
	fault, failed := errors.AsType[*jsonschema.ValidationError](err)
	if !failed {
		return err
	}
	for len(fault.Causes) > 0 && (len(fault.Causes) == 1 || len(fault.ErrorKind.KeywordPath()) == 0) {
		fault = fault.Causes[0]
	}
	fault.Causes = nil
	return errors.New(printable.Clip(fault.Error(), 300))
}

// timedPattern has look-arounds and back-references, which Go's own lack.
type timedPattern struct {
	*regexp2.Regexp
	of *checker
}

func (c *checker) compilePattern(source string) (jsonschema.Regexp, error) {
	compiled, err := regexp2.Compile(source, regexp2.RE2|regexp2.Unicode)
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = maxCheckTime
	return timedPattern{compiled, c}, nil
}

func (p timedPattern) MatchString(text string) bool {
	if !p.of.deadline.IsZero() && p.of.spent() {
		return false
	}
	found, err := p.Regexp.MatchString(text)
	if err != nil {
		p.of.visits = -1
	}
	return found
}

// checkFormat holds a string to one of the formats that the validator lacks.
func checkFormat(name string, value any) error {
	text, ok := value.(string)
	switch {
	case !ok:
		return nil
	case strings.HasSuffix(name, "network") && name != "ipv4network":
		network, err := netip.ParsePrefix(text)
		if err == nil && (network != network.Masked() || name == "ipv6network" && network.Addr().Is4()) {
			return errors.New("it has host bits set, or is of another version")
		}
		return err
	case !regexp.MustCompile(formats[name]).MatchString(text):
		return errors.New("it has another form")
	}
	return nil
}

func hasHugeNumber(value any) bool {
	switch v := value.(type) {
	case json.Number:
		_, ok := rational(v)
		return !ok
	case []any:
		return slices.ContainsFunc(v, hasHugeNumber)
	case map[string]any:
		return hasHugeNumber(lo.Values(v))
	}
	return false
}
