package conformance

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/backends/amd"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

func TestAMatrixUnitWithAnotherLayoutIsNoticed(t *testing.T) {
	if *hardware != "" {
		t.Skip("this is for a stand-in")
	}
	for variant, wave := range map[string]int{"mfma": 64, "wmma": 32} {
		for _, layout := range []standin.Layout{standin.AsDocumented, standin.OtherDepths, standin.Transposed} {
			s := probe(t, amd.New(standin.HIP(t, wave, standin.Options{Layout: layout})), 0)
			findings, _ := s.compare(t, integerProducts(plugin.Params{"variant": variant, "tile_rows": 64}, 53))
			assert.Equal(t, layout == standin.AsDocumented, len(findings) == 0, "%s %s: %v", variant, layout, findings)
		}
	}
}
