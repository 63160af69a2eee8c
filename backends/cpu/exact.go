package cpu

import (
	"math"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
)

// ExactColumns implements plugin.ExactBatcher. No kernel has a limit: for every weight
// type, the product of many tokens adds each one's terms in the order of a lone token's.
func (backend) ExactColumns(capabilities.Device, graph.Op) int { return math.MaxInt }

// RewindsSteps implements plugin.Rewinder. A ring holds a batch beside what it keeps, and a carry has two copies.
func (backend) RewindsSteps() {}
