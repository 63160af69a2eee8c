package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/jsontree"
	"github.com/jacquard/jacquard/internal/reply/pattern"
)

// types is a set of JSON's kinds of value.
type types uint8

const (
	nullType types = 1 << iota
	booleanType
	integerType
	fractionType
	stringType
	arrayType
	objectType

	numberType = integerType | fractionType
	anyType    = objectType<<1 - 1
)

var typeNames = map[string]types{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": numberType,
	"string": stringType, "array": arrayType, "object": objectType,
}

// unenforceable is the standard's other assertions. Any keyword not known at all is an annotation, as the standard has it.
var unenforceable = []string{
	"if", "contains", "dependencies", "dependentRequired", "dependentSchemas",
	"unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef",
}

// node is one subschema's own keywords.
type node struct {
	id   int
	path string
	// types is what it allows, and hinted what its keywords are about.
	types, hinted types
	enums         [][]any

	ref          string
	all          []*node
	anyOf, oneOf []*node
	disjoint     bool // oneOf has been looked into

	ranges               []grammar.Range
	languages            []*pattern.Language
	formatted            bool // one of those is a format's
	minLength, maxLength int

	prefix             []*node
	items              *node
	minItems, maxItems int
	unique             bool

	listed        bool // it has the keyword properties
	names         []string
	properties    map[string]*node
	required      []string
	extra, keySet *node
	// patternKey has the one pattern of patternProperties, and patternValue its schema.
	patternKey, patternValue     *node
	minProperties, maxProperties int
}

func child(path, key string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

func (d *document) node(schema any, path string) *node {
	if n := d.nodes[path]; n != nil {
		return n
	}
	n := &node{id: len(d.list), path: path, types: anyType, maxLength: grammar.Unbounded, maxItems: grammar.Unbounded, maxProperties: grammar.Unbounded}
	if !d.spend(path, 64+len(path)/4) {
		return n
	}
	d.nodes[path], d.list = n, append(d.list, n)
	switch s := schema.(type) {
	case bool:
		if !s {
			n.types = 0
		}
	case *jsontree.Object:
		for _, name := range s.Keys {
			k := keyword{d, n, s, name, s.Values[name]}
			k.readGeneral()
			for kind, about := range map[types]bool{numberType: k.readNumber(), stringType: k.readString(), arrayType: k.readArray(), objectType: k.readObject()} {
				if about {
					n.hinted |= kind
				}
			}
		}
	default:
		d.fail(path, errors.New("a schema must be an object, true or false"))
	}
	return n
}

// link follows each $ref that has not been yet. It is apart from reading, so that a long chain takes no stack.
func (d *document) link() {
	for ; d.linked < len(d.list) && d.err == nil; d.linked++ {
		n := d.list[d.linked]
		if n.ref == "" {
			continue
		}
		pointer, err := url.PathUnescape(n.ref)
		if err != nil || pointer != "#" && !strings.HasPrefix(pointer, "#/") {
			d.unsupported(n.path, fmt.Errorf(`"$ref" is %.80q, but only pointers within the schema, such as "#/$defs/name", are supported`, n.ref))
			continue
		}
		target, found := resolve(d.root, pointer)
		if !found {
			d.unsupported(n.path, fmt.Errorf(`"$ref" is %.80q, which is not in the schema`, n.ref))
			continue
		}
		n.all = append(n.all, d.node(target, pointer))
		if d.rebased != "" {
			d.unsupported(d.rebased, errors.New(`an inner "$id" is not supported together with "$ref"; remove it`))
		}
	}
}

func resolve(at any, pointer string) (target any, found bool) {
	for _, key := range strings.Split(pointer, "/")[1:] {
		switch v := at.(type) {
		case *jsontree.Object:
			at, found = v.Values[strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~")]
			if !found {
				return nil, false
			}
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(v) {
				return nil, false
			}
			at = v[i]
		default:
			return nil, false
		}
	}
	return at, true
}

// keyword is one that is being read into its node.
type keyword struct {
	d      *document
	n      *node
	schema *jsontree.Object
	name   string
	value  any
}

func (k keyword) must(be string) { k.d.fail(k.n.path, fmt.Errorf("%q must be %s", k.name, be)) }

func (k keyword) refuse() {
	k.d.unsupported(k.n.path, fmt.Errorf("%q cannot be enforced", k.name))
}

func (k keyword) subschema() *node { return k.d.node(k.value, child(k.n.path, k.name)) }

func (k keyword) subschemas() (nodes []*node) {
	list, _ := k.value.([]any)
	if len(list) == 0 {
		k.must("a list of schemas that is not empty")
	}
	for i, schema := range list {
		nodes = append(nodes, k.d.node(schema, child(child(k.n.path, k.name), strconv.Itoa(i))))
	}
	return nodes
}

func (k keyword) text() string {
	text, ok := k.value.(string)
	if !ok {
		k.must("a string")
	}
	return text
}

func (k keyword) texts() (texts []string) {
	list, ok := k.value.([]any)
	for _, item := range list {
		text, is := item.(string)
		texts, ok = append(texts, text), ok && is
	}
	if !ok {
		k.must("a list of strings")
	}
	return texts
}

// rational reads a number that is within float64's range, since a huge exponent would take for ever.
func rational(value any) (*big.Rat, bool) {
	text, _ := value.(json.Number)
	_, exponent, _ := strings.Cut(strings.ToLower(string(text)), "e")
	if _, err := text.Float64(); err != nil || len(text) > 400 || len(strings.TrimLeft(exponent, "+-0")) > 3 {
		return new(big.Rat), false
	}
	return new(big.Rat).SetString(string(text))
}

func (k keyword) number() *big.Rat {
	x, ok := rational(k.value)
	if !ok {
		k.must("a number that float64 can hold")
	}
	return x
}

func (k keyword) count() int {
	x := k.number()
	if !x.IsInt() || x.Sign() < 0 {
		k.must("a whole number, 0 or more")
	}
	size, _ := x.Float64()
	return int(min(max(size, 0), grammar.Unbounded))
}

func (k keyword) readGeneral() {
	n := k.n
	switch k.name {
	case "type":
		if name, single := k.value.(string); single {
			k.value = []any{name}
		}
		var allowed types
		for _, name := range k.texts() {
			allowed |= typeNames[name]
			if typeNames[name] == 0 {
				k.must(fmt.Sprintf("null, boolean, integer, number, string, array or object, and not %.40q", name))
			}
		}
		n.types &= allowed
	case "const":
		n.enums = append(n.enums, []any{k.value})
	case "enum":
		list, ok := k.value.([]any)
		n.enums = append(n.enums, list)
		if !ok {
			k.must("a list")
		}
	case "$ref":
		n.ref = cmp.Or(k.text(), "#")
	case "$id":
		if n.path != "#" {
			k.d.rebased = n.path
		}
	case "allOf":
		n.all = append(n.all, k.subschemas()...)
	case "anyOf":
		n.anyOf = k.subschemas()
	case "oneOf":
		n.oneOf = k.subschemas()
	case "not":
		if spelled := jsontree.Spell(k.value); spelled == "{}" || spelled == "true" {
			n.types = 0
		} else {
			k.refuse()
		}
	case "discriminator": // OpenAPI's, which pydantic relies on to tell a oneOf's branches apart
		name, _ := resolve(k.value, "#/propertyName")
		if name, ok := name.(string); ok {
			n.required = append(n.required, name)
		}
	default:
		if slices.Contains(unenforceable, k.name) {
			k.refuse()
		}
	}
}

// readNumber and the like report whether the keyword is about their type.
func (k keyword) readNumber() bool {
	var r grammar.Range
	// Before draft 6, the exclusive keywords were switches.
	_, isSwitch := k.value.(bool)
	switch {
	case k.name == "minimum":
		r.Min, r.ExclusiveMin = k.number(), k.schema.Values["exclusiveMinimum"] == true
	case k.name == "maximum":
		r.Max, r.ExclusiveMax = k.number(), k.schema.Values["exclusiveMaximum"] == true
	case k.name == "exclusiveMinimum" && !isSwitch:
		r.Min, r.ExclusiveMin = k.number(), true
	case k.name == "exclusiveMaximum" && !isSwitch:
		r.Max, r.ExclusiveMax = k.number(), true
	case k.name == "multipleOf":
		r.MultipleOf = k.number()
		if r.MultipleOf.Sign() <= 0 {
			k.must("above 0")
		}
	default:
		return false
	}
	k.n.ranges = append(k.n.ranges, r)
	return true
}

func (k keyword) readString() bool {
	source := ""
	switch k.name {
	case "minLength":
		k.n.minLength = k.count()
	case "maxLength":
		k.n.maxLength = k.count()
	case "pattern":
		source = k.text()
	case "format":
		source = k.format()
		if source == "" {
			return false
		}
		k.n.formatted = true
	case "contentEncoding":
		if k.value != "base64" {
			return false
		}
		source = formats["base64"]
	case "contentMediaType": // which only annotates, unless values are checked anyway
		if k.d.checked && k.value == "application/json" {
			k.refuse()
		}
		return false
	default:
		return false
	}
	if source != "" && k.d.err == nil {
		language, err := k.d.language(source)
		if err != nil {
			k.d.unsupported(k.n.path, fmt.Errorf("%q cannot be enforced: %w", k.name, err))
			return true
		}
		k.n.languages = append(k.n.languages, language)
	}
	return true
}

func (c *Compiler) language(source string) (language *pattern.Language, err error) {
	language = c.languages[source]
	if language == nil {
		if language, err = pattern.Compile(source, &c.budget); err == nil {
			c.languages[source] = language
		}
	}
	return language, err
}

func (k keyword) readArray() bool {
	// Before 2020, a list in items was the prefix.
	_, tuple := k.schema.Values["items"].([]any)
	switch {
	case k.name == "prefixItems", k.name == "items" && tuple:
		k.n.prefix = k.subschemas()
	case k.name == "items", k.name == "additionalItems" && tuple:
		k.n.items = k.subschema()
	case k.name == "minItems":
		k.n.minItems = k.count()
	case k.name == "maxItems":
		k.n.maxItems = k.count()
	case k.name == "uniqueItems" && k.value != false:
		k.n.unique = true
	default:
		return false
	}
	return true
}

func (k keyword) readObject() bool {
	switch n := k.n; k.name {
	case "properties":
		list, ok := k.value.(*jsontree.Object)
		if !ok {
			k.must("an object")
			break
		}
		n.listed, n.names, n.properties = true, list.Keys, map[string]*node{}
		for _, name := range list.Keys {
			n.properties[name] = k.d.node(list.Values[name], child(n.path+"/properties", name))
		}
	case "required":
		n.required = append(n.required, k.texts()...)
	case "additionalProperties":
		n.extra = k.subschema()
	case "propertyNames":
		n.keySet = k.subschema()
	case "minProperties":
		n.minProperties = k.count()
	case "maxProperties":
		n.maxProperties = k.count()
	case "patternProperties":
		k.readPatterns()
	default:
		return false
	}
	return true
}

func (k keyword) readPatterns() {
	patterns, ok := k.value.(*jsontree.Object)
	switch {
	case !ok:
		k.must("an object")
	case len(patterns.Keys) > 1:
		k.d.unsupported(k.n.path, errOnePattern)
	case len(patterns.Keys) == 1:
		source, path := patterns.Keys[0], child(k.n.path, k.name)
		key := k.d.node(&jsontree.Object{Keys: []string{"pattern"}, Values: map[string]any{"pattern": cmp.Or(source, "^")}}, path)
		if len(key.languages) > 0 {
			k.n.patternKey, k.n.patternValue = key, k.d.node(patterns.Values[source], child(path, source))
		}
	}
}
