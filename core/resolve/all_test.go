package resolve_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEnablingAllQuietlyMeansAllThatCanRun(t *testing.T) {
	r := resolver(t)
	for _, all := range []string{"+all", "JACQUARD_ENABLE=all"} {
		p := plan(t, r, "ampere llama "+all)
		assert.Equal(t, "off requirement untested", brief(t, p, "fuse_rope"))
		assert.Empty(t, p.Warnings, all)
		assert.False(t, p.Mentions("fuse_rope"), all)

		p = plan(t, r, "ampere llama "+all+",fuse_rope")
		assert.Len(t, p.Warnings, 1, "one that is named is still refused aloud")
		assert.True(t, p.Mentions("fuse_rope"), all)
	}
}
