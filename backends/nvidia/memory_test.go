package nvidia

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/backends/internal/drivertest"
	"github.com/jacquard/jacquard/internal/sys/host"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

func TestOnlyAnIntegratedGPUHasTheSystemsAvailableMemory(t *testing.T) {
	const memory = 2 << 20
	free := func(integrated bool) int64 {
		d, _ := standIn(t, standin.Options{Archs: []string{"12.1"}, Memory: memory, Integrated: integrated})
		return drivertest.Open(t, d).Limits().Free
	}
	assert.EqualValues(t, memory, free(false))
	shared := free(true)
	assert.Greater(t, shared, int64(memory))
	assert.LessOrEqual(t, shared, host.Memory())
}
