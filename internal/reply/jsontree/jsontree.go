// Package jsontree reads and writes JSON with its keys in their order and its
// numbers as they were spelled, both of which a prompt and a schema depend on.
package jsontree

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// MaxDepth bounds the nesting of what is read.
const MaxDepth = 64

// Object is a JSON object. The other values are nil, bool, json.Number, string and []any.
type Object struct {
	Keys   []string
	Values map[string]any
}

// Parse reads one value. Of a key that occurs twice, the last value counts.
func Parse(data []byte) (any, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return parse(decoder, 0)
}

func parse(decoder *json.Decoder, depth int) (any, error) {
	token, err := decoder.Token()
	if _, opens := token.(json.Delim); !opens {
		return token, err
	}
	if depth == MaxDepth {
		return nil, fmt.Errorf("it nests deeper than the limit of %d", MaxDepth)
	}
	list := []any{}
	for decoder.More() {
		item, err := parse(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	if _, err = decoder.Token(); token == json.Delim('[') {
		return list, err
	}
	object := &Object{Values: make(map[string]any, len(list)/2)}
	for i := 0; i < len(list); i += 2 {
		key, _ := list[i].(string)
		if _, seen := object.Values[key]; !seen {
			object.Keys = append(object.Keys, key)
		}
		object.Values[key] = list[i+1]
	}
	return object, err
}

// Spell writes a value with no white space.
func Spell(value any) string {
	var parts []string
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return Quote(v)
	case []any:
		for _, item := range v {
			parts = append(parts, Spell(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case *Object:
		for _, key := range v.Keys {
			parts = append(parts, Quote(key)+":"+Spell(v.Values[key]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprint(value)
}

// Quote writes a string with no escapes but those that JSON needs, as Python does.
func Quote(text string) string {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	quoted := append(make([]byte, 0, len(text)+2), '"')
	for _, r := range text {
		switch i := strings.IndexRune(escaped, r); {
		case i >= 0:
			quoted = append(quoted, '\\', letters[i])
		case r < ' ':
			quoted = fmt.Appendf(quoted, `\u%04x`, r)
		default:
			quoted = append(quoted, string(r)...)
		}
	}
	return string(append(quoted, '"'))
}
