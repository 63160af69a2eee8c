package gpu

import (
	"math"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/core/plugin"
)

// Check implements plugin.Checker. It compiles as Open does, for the most generous device of the kind.
func (b backend) Check(config plugin.Config) error {
	e := &executor{api: b.Name()}
	return e.explain(guarded(func() error {
		if err := b.Supports(config.Device); err != nil {
			return err
		}
		limits := driver.Limits{Target: targetOf(config.Device), MaxAllocation: math.MaxInt, MaxBuffer: min(driver.LargestBuffer, math.MaxInt)}
		_, err := e.compileAll(config, limits, true)
		return err
	}))
}
