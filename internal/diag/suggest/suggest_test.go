package suggest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHint(t *testing.T) {
	choices := []string{"rdna3_5", "rdna3", "rdna2", "cdna3"}
	assert.Equal(t, `Did you mean "rdna3_5"?`, Hint("RDNA3.5", choices))
	assert.Equal(t, `Did you mean "rdna3"?`, Hint("rdnna3", choices), "the nearest, and not the first in reach")
	assert.Equal(t, `Did you mean "rdna2"?`, Hint("rdna", choices), "a tie goes by the alphabet")
	assert.Equal(t, "Choose from cdna3, rdna2, rdna3, rdna3_5.", Hint("hopper", choices))
}
