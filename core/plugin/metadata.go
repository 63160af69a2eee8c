package plugin

import (
	"math"
	"reflect"
)

// The accessors report false for a key that is missing or of another kind.

// String returns a string value.
func (m Metadata) String(key string) (string, bool) {
	s, ok := m[key].(string)
	return s, ok
}

// Bool returns a truth value.
func (m Metadata) Bool(key string) (value, ok bool) {
	value, ok = m[key].(bool)
	return value, ok
}

// Int returns an integer of any width.
func (m Metadata) Int(key string) (int, bool) { return integer(reflect.ValueOf(m[key])) }

// Ints returns an array of integers of any width.
func (m Metadata) Ints(key string) ([]int, bool) {
	list := reflect.ValueOf(m[key])
	if list.Kind() != reflect.Slice {
		return nil, false
	}
	ints := make([]int, list.Len())
	for i := range ints {
		var ok bool
		ints[i], ok = integer(list.Index(i))
		if !ok {
			return nil, false
		}
	}
	return ints, true
}

// Float returns a number of any kind.
func (m Metadata) Float(key string) (float64, bool) {
	v := reflect.ValueOf(m[key])
	if v.CanFloat() {
		return v.Float(), true
	}
	n, ok := integer(v)
	return float64(n), ok
}

func integer(v reflect.Value) (int, bool) {
	switch {
	case v.CanInt():
		return int(v.Int()), true
	case v.CanUint() && v.Uint() <= math.MaxInt:
		return int(v.Uint()), true
	}
	return 0, false
}
