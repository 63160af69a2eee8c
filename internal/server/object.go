package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/diag/suggest"
)

// object is a JSON object of a request, read one field at a time. A null is the same as no field.
// The request's first fault is kept with the path of its field, so reading goes on without checks.
type object struct {
	// path is empty for the request itself, and otherwise ends in a dot.
	path   string
	fields map[string]rawJSON
	// known lists the names that were looked for.
	known []string
	fault *error
}

func newObject(body []byte) (*object, error) {
	if !valid(body) {
		syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(struct{})))
		return nil, refuse(http.StatusBadRequest, "invalid_json", "the request is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	whole := rawJSON(bytes.TrimSpace(body))
	if whole[0] != '{' {
		return nil, refuse(http.StatusBadRequest, "invalid_json", "the request must be a JSON object")
	}
	return &object{fields: whole.fields(), fault: new(error)}, nil
}

func (o *object) err() error { return *o.fault }

// fail records a fault. Its message goes on from the field's path.
func (o *object) fail(code, name, format string, args ...any) {
	if o.err() == nil {
		param := o.path + printable.Clip(name, 80)
		*o.fault = badParam(code, param, param+" "+fmt.Sprintf(format, args...))
	}
}

// raw returns a copy of a field's JSON, or nil.
func (o *object) raw(name string) json.RawMessage { return bytes.Clone(o.view(name)) }

// view returns a field's JSON, or nil. It lasts only as long as the body.
func (o *object) view(name string) rawJSON {
	if !slices.Contains(o.known, name) {
		o.known = append(o.known, name)
	}
	if value := o.fields[name]; string(value) != "null" {
		return value
	}
	return nil
}

func (o *object) has(name string) bool { return o.view(name) != nil }

// startsWith tells a field's type by its first character.
func (o *object) startsWith(name string, first byte) bool {
	return o.has(name) && o.view(name)[0] == first
}

func (o *object) require(names ...string) {
	for _, name := range names {
		if !o.has(name) {
			o.fail(codeMissing, name, "is required")
		}
	}
}

// get decodes a field, which must be of the kind named. Without one, it returns the fallback.
func get[T any](o *object, name, kind string, fallback T) T {
	if !o.has(name) {
		return fallback
	}
	var value T
	if !o.view(name).decode(&value) {
		o.fail(codeType, name, "must be %s", kind)
		return fallback
	}
	return value
}

// opens reports whether a field is there. It must be of the kind named, which starts with first.
func (o *object) opens(name, kind string, first byte) bool {
	if o.has(name) && !o.startsWith(name, first) {
		o.fail(codeType, name, "must be %s", kind)
	}
	return o.startsWith(name, first)
}

func (o *object) text(name string) string { return get(o, name, "a string", "") }

func (o *object) flag(name string, fallback bool) bool {
	return get(o, name, "true or false", fallback)
}

func (o *object) integer(name string, fallback, least, most int) int {
	return within(o, name, get(o, name, "an integer", fallback), least, most)
}

func (o *object) number(name string, fallback, least, most float64) float64 {
	return within(o, name, get(o, name, "a number", fallback), least, most)
}

func within[T int | float64](o *object, name string, value, least, most T) T {
	if o.has(name) && (value < least || value > most) {
		o.fail(codeValue, name, "is %v, but must be from %v to %v", value, least, most)
	}
	return value
}

// oneOf reads a string that must be among those that the server supports.
func (o *object) oneOf(name string, supported ...string) string {
	value := o.text(name)
	if o.has(name) && !slices.Contains(supported, value) {
		o.fail(codeUnsupported, name, "is %s, but this server supports only %s", quote(value), strings.Join(supported, ", "))
	}
	return value
}

// texts reads a string, or a list of them. The note ends the message for anything else.
func (o *object) texts(name, note string) []string {
	if o.startsWith(name, '"') {
		return []string{o.text(name)}
	}
	return get[[]string](o, name, "a string or a list of strings"+note, nil)
}

// child reads an object, which is empty if it is not there.
func (o *object) child(name string) *object {
	child := &object{path: o.path + name + ".", fault: o.fault}
	if o.opens(name, "an object", '{') {
		child.fields = o.view(name).fields()
	}
	return child
}

// each visits a list of objects, until there is a fault. One lasts only as long as its visit.
func (o *object) each(name string, visit func(*object)) {
	if !o.opens(name, "a list", '[') {
		return
	}
	i, child := 0, &object{fields: map[string]rawJSON{}, fault: o.fault}
	for item := range o.view(name).items() {
		place := name + "[" + strconv.Itoa(i) + "]"
		child.path, child.known = o.path+place+".", child.known[:0]
		clear(child.fields)
		if item[0] == '{' {
			item.addFields(child.fields)
		} else if string(item) != "null" {
			o.fail(codeType, place, "must be an object")
		}
		if o.err() != nil {
			return
		}
		visit(child)
		i++
	}
}

// ignore accepts fields that have no bearing on the answer.
func (o *object) ignore(names ...string) { o.known = append(o.known, names...) }

// refuseRest fails for any field that was not looked for, since it may have been meant to change the answer.
func (o *object) refuseRest() {
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		if slices.Contains(o.known, name) || string(o.fields[name]) == "null" {
			continue
		}
		cure := "leave it out"
		if near := suggest.Nearest(name, o.known); near != "" {
			cure = fmt.Sprintf("did you mean %s?", near)
		}
		o.fail(codeUnknown, name, "is not a parameter that this server knows; %s", cure)
		return
	}
}

// refuseUnless accepts a field that the server cannot honour only with the value, in JSON, at which it does nothing.
func (o *object) refuseUnless(name, neutral, cure string) {
	if !o.has(name) {
		return
	}
	// Encoding it again makes 1.0 the same as 1. No neutral value is long.
	var plain []byte
	if len(o.view(name)) <= maxScalar {
		plain, _ = json.Marshal(get[any](o, name, "JSON within range", nil))
	}
	if string(plain) != neutral {
		o.fail("unsupported_parameter", name, "is not supported; %s", cure)
	}
}
