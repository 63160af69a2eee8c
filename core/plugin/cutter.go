package plugin

import (
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
)

// Cutter is a Feature that decides how a prompt is cut into steps, in the prefill
// phases that it acts in. Without one, a step of fast prefill is a batch, and a
// step of exact prefill is one token. Of several, every one's limits hold.
type Cutter interface {
	// Cut is called once, with a plain graph of the phase. The back end is the device's.
	Cut(g *graph.Graph, backend Backend, device capabilities.Device, params Params) Cut
}

// Cut is the limits on a prompt's steps. Within them and the batch, each is as long as can be.
type Cut struct {
	// Width is the most tokens in a step.
	Width int
	// Blocks are lengths, counted from position 0. A step may end with a block, but never spans two.
	Blocks []int
	// Narrowed says why Width is less than was asked for, if it is. The plan shows it.
	Narrowed string
}

// ExactBatcher is a Backend whose kernels can give several tokens the bits that each would get alone.
type ExactBatcher interface {
	// ExactColumns is the most tokens for which that holds of a plain operation's kernel.
	ExactColumns(device capabilities.Device, op graph.Op) int
}

// Voucher is the name that the first release's docs gave.
//
// Deprecated: use [ExactBatcher].
type Voucher = ExactBatcher
