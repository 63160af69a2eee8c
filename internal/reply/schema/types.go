package schema

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
	"github.com/samber/lo"
)

var notInNames = regexp.MustCompile(`\W+`)

// For derives the schema of what encoding/json reads into a type.
func For(t reflect.Type) (_ json.RawMessage, err error) {
	defer func() {
		if fault := recover(); fault != nil { // which is how the library refuses a channel or a function
			err = fmt.Errorf("%v has no JSON Schema (%v); leave that field out with `json:\"-\"`", t, fault)
		}
	}()
	// Types of one name, from two packages or functions, must not share a definition.
	names, used := map[reflect.Type]string{}, map[string]int{}
	namer := func(t reflect.Type) string {
		if name := notInNames.ReplaceAllString(t.Name(), "_"); name != "" && names[t] == "" {
			if used[name]++; used[name] > 1 {
				name += "-" + strconv.Itoa(used[name])
			}
			names[t] = name
		}
		return names[t]
	}
	root := (&jsonschema.Reflector{Anonymous: true, Namer: namer, Mapper: narrowed}).ReflectFromType(t)
	definitions := root.Definitions
	allowNull(t, root, definitions, map[*jsonschema.Schema]bool{})
	// Chat templates look for a tool's properties at the top.
	if name, ok := strings.CutPrefix(root.Ref, "#/$defs/"); ok {
		all, err := json.Marshal(definitions)
		if err != nil {
			return nil, err
		}
		recursive := bytes.Contains(all, []byte(strconv.Quote(root.Ref)))
		if *root = *definitions[name]; !recursive {
			delete(definitions, name)
		}
	}
	root.Version, root.Definitions = "", definitions
	return json.Marshal(root)
}

// allowNull lets a required field that is a pointer be null, or the model would have to invent its value.
func allowNull(t reflect.Type, s *jsonschema.Schema, definitions jsonschema.Definitions, seen map[*jsonschema.Schema]bool) {
	if s != nil && s.Ref != "" {
		s = definitions[strings.TrimPrefix(s.Ref, "#/$defs/")]
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if s == nil || seen[s] {
		return
	}
	seen[s] = true
	switch kind := t.Kind(); {
	case kind == reflect.Slice, kind == reflect.Array:
		allowNull(t.Elem(), s.Items, definitions, seen)
	case kind == reflect.Map:
		for _, value := range append(lo.Values(s.PatternProperties), s.AdditionalProperties) {
			allowNull(t.Elem(), value, definitions, seen)
		}
	case kind == reflect.Struct && s.Properties != nil:
		for _, field := range reflect.VisibleFields(t) {
			tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			name := cmp.Or(tag, field.Name)
			own, ok := s.Properties.Get(name)
			if !ok || !field.IsExported() {
				continue
			}
			allowNull(field.Type, own, definitions, seen)
			if field.Type.Kind() == reflect.Pointer && slices.Contains(s.Required, name) && own.OneOf == nil {
				s.Properties.Set(name, &jsonschema.Schema{AnyOf: []*jsonschema.Schema{own, {Type: "null"}}})
			}
		}
	}
}

// narrowed has the types that encoding/json reads less of, or otherwise, than the library supposes.
func narrowed(t reflect.Type) *jsonschema.Schema {
	pointer := reflect.PointerTo(t)
	_, describesItself := pointer.MethodByName("JSONSchema")
	zero := reflect.Zero(t)
	switch {
	case describesItself, pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return nil
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	case t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}
	case zero.CanUint() && t.Bits() == 64:
		return &jsonschema.Schema{Type: "integer", Minimum: "0"}
	case zero.CanUint():
		return &jsonschema.Schema{Type: "integer", Minimum: "0", Maximum: json.Number(strconv.Itoa(1<<t.Bits() - 1))}
	case zero.CanInt() && t.Bits() < 64:
		half := 1 << (t.Bits() - 1)
		return &jsonschema.Schema{Type: "integer", Minimum: json.Number(strconv.Itoa(-half)), Maximum: json.Number(strconv.Itoa(half - 1))}
	}
	return nil
}
