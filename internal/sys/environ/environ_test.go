package environ

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParseBool(t *testing.T) {
	for want, texts := range map[string][]string{
		"true true false":   {"1", "true", "ON", " Yes "},
		"false true false":  {"0", "False", "off", "NO\r"},
		"false false false": {"", " "},
		"false false true":  {"2", "10", "y", "enabled", "0.0"},
	} {
		for _, text := range texts {
			value, set, err := ParseBool(text)
			assert.Equal(t, want, fmt.Sprint(value, set, err != nil), text)
		}
	}
}
