package resolve_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/testkit/matrixtest"
)

func TestAFeatureGivesItsOwnReasonForBeingIdle(t *testing.T) {
	r := resolve.New(matrixtest.Load(t, matrixtest.Text), matrixtest.Registry(t, append(matrixtest.Plugins(),
		matrixtest.Feature{Name: "mask", Phases: graph.AllPhases, Idle: "no mask is built"},
		matrixtest.Feature{Name: "pool", Phases: graph.AllPhases, Idle: "nothing is pooled", Kernels: matrixtest.Kernels("metal")},
	)...))
	reason := func(p *resolve.Plan, feature string) string { return explain(t, p, feature).Decision.Reason }

	p := plan(t, r, "m4 +mask +pool")
	assert.Equal(t, "on option untested idle", brief(t, p, "mask"))
	assert.Equal(t, "on option untested", brief(t, p, "pool"))
	p.Took("mask", nil)
	p.Took("pool", nil)
	assert.Equal(t, "on option untested idle", brief(t, p, "pool"))
	assert.Equal(t, "--enable mask; no mask is built", reason(p, "mask"))
	assert.Equal(t, "--enable pool; nothing is pooled", reason(p, "pool"))

	assert.Equal(t, "off default untested", brief(t, plan(t, r, "m4"), "mask"))
}
