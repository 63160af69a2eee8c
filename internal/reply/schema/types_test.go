package schema_test

import (
	"encoding/json"
	"log/slog"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/schema"
)

type pair[T any] struct{ Left, Right T }

// Source has the name of a type in slog.
type Source struct{ Flag bool }

type link struct {
	Price *float64
	Next  *link
}

type tree struct {
	Kind   string `json:"kind" jsonschema:"enum=leaf,enum=fork"`
	Small  int8
	Counts map[int]uint16 `json:",omitempty"`
	When   *time.Time     `json:",omitempty"`
	Kids   []tree         `json:",omitempty" jsonschema:"maxItems=2"`
	Hidden chan int       `json:"-"`
}

func TestWhatATypesSchemaLetsThroughDecodesIntoIt(t *testing.T) {
	for _, value := range []any{
		tree{"fork", -128, map[int]uint16{7: 65535}, new(time.Unix(9, 0).UTC()), []tree{{Kind: "leaf"}}, nil},
		pair[pair[uint]]{},
		[]link{{Next: &link{Price: new(1.5)}}},
		struct {
			Ours   Source
			Theirs slog.Source
		}{},
		[]byte("abcd"),
		[2]json.Number{"1.5", "2"},
		true,
	} {
		kind := reflect.TypeOf(value)
		s, err := schema.Compile(must(schema.For(kind)))
		require.NoError(t, err, kind)
		assert.True(t, grammar.Matches(s, string(must(json.Marshal(value)))), kind)
		texts := passed(t, s, 12)
		assert.NotEmpty(t, texts, kind)
		for _, text := range texts {
			assert.NoError(t, json.Unmarshal(text, reflect.New(kind).Interface()), "%v: %s", kind, text)
		}
	}
}

func TestAStructsPropertiesStandAtTheTopInTheirOrder(t *testing.T) {
	assert.Regexp(t, `^\{"properties":\{"Left":\{"type":"string"\},"Right":[^$]*"required":\["Left","Right"\]\}$`, string(must(schema.For(reflect.TypeFor[*pair[string]]()))))
	_, err := schema.For(reflect.TypeFor[pair[func()]]())
	assert.ErrorContains(t, err, "has no JSON Schema")
}
