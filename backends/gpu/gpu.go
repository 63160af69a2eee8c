// Package gpu runs graphs on a GPU, through any of the drivers.
//
// Weights, activations and states stay on the device. A step of each size is recorded
// once and then replayed: each token's sequence, position and pages are listed in
// a table that the kernels read. docs/gpu.md gives the layouts and the limits.
//
// A feature brings a [Kernel] for each operation that it defines. It builds that from
// what a [Compiler] offers, or from a [Library] of its own. This package links no driver.
package gpu

import (
	"math"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// apis names the back ends that share this package's kernels.
func apis() []string { return []string{"cuda", "hip", "metal", "vulkan"} }

type backend struct{ driver driver.Driver }

// New returns the back end over a driver. It is for the drivers' packages, each of which has its own New.
func New(d driver.Driver) plugin.Backend { return backend{d} }

func (b backend) Name() string { return b.driver.API() }

func (b backend) Probe() (devices []capabilities.Device, err error) {
	t := newThread()
	defer t.stop()
	err = t.do(func() (err error) {
		devices, err = b.driver.Probe()
		return err
	})
	return devices, err
}

// Missing reports whether the driver's library is sure not to be installed. Probe then runs none of a vendor's code.
func (b backend) Missing() bool {
	installed, ok := b.driver.(driver.Installed)
	return ok && installed.Missing()
}

// Supports implements plugin.Selective.
func (b backend) Supports(device capabilities.Device) error {
	if selective, ok := b.driver.(plugin.Selective); ok {
		return selective.Supports(device)
	}
	return nil
}

// ExactColumns implements plugin.ExactBatcher. Outside fast prefill every product takes the
// vector kernel and attention is split alike, and neither lets a token's sums depend on its neighbours.
func (backend) ExactColumns(capabilities.Device, graph.Op) int { return math.MaxInt }

// RewindsSteps implements plugin.Rewinder, by the same books as the CPU keeps.
func (backend) RewindsSteps() {}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
