package doctor

import (
	"context"
	"fmt"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/matrix"
)

// checkKernels compares the plain graph with the portable kernels. It returns the
// fastest setting of the device that gives their bits, which is the device itself if all is well.
func (e *examination) checkKernels(ctx context.Context) (capabilities.Device, error) {
	const name = "the plain graph against the portable kernels"
	tiers := lesserTiers(e.Device)
	if len(tiers) == 0 {
		if e.Device.API == matrix.CPU {
			e.report.check(name, Skipped, "this device has no portable twins beside the kernels that it runs")
		}
		return e.Device, nil
	}
	portable := withTier(e.Device, cpu.Generic)
	finding, err := e.againstPortable(ctx, name, e.Device, portable)
	if err != nil || finding == nil {
		e.report.check(name, Passed, "")
		return e.Device, err
	}
	sound := portable
	for _, tier := range tiers[:len(tiers)-1] {
		other, err := e.againstPortable(ctx, fmt.Sprintf("%s, with %s", name, tier), withTier(e.Device, tier), portable)
		if err != nil {
			return e.Device, err
		}
		if other == nil {
			sound = withTier(e.Device, tier)
			break
		}
	}
	finding.Switch = cpu.LimitEnv + "=" + sound.Arch
	e.report.Findings = append(e.report.Findings, *finding)
	e.report.check(name, Failed, "")
	return sound, nil
}

// lesserTiers lists the tiers that a processor can fall back on, the portable one last.
func lesserTiers(device capabilities.Device) []cpu.Tier {
	switch tier := cpu.Tier(device.Arch); {
	case device.API != (cpu.Kernel{}).Backend() || tier == cpu.Generic:
		return nil
	case tier == cpu.AVX512 || tier == cpu.AVXVNNI:
		return []cpu.Tier{cpu.AVX2, cpu.Generic}
	case tier == cpu.I8MM:
		return []cpu.Tier{cpu.NEON, cpu.Generic}
	}
	return []cpu.Tier{cpu.Generic}
}

func withTier(device capabilities.Device, tier cpu.Tier) capabilities.Device {
	device.Arch = string(tier)
	return device
}

// againstPortable has the model's own widths but few positions, and then the full
// depth but on the miniature. The portable kernels are too slow for both at once.
func (e *examination) againstPortable(ctx context.Context, task string, device, portable capabilities.Device) (*Finding, error) {
	l := e.lab(task)
	l.Device, l.Depth, l.Prefills = device, 0, l.Prefills[:1]
	on := onLayers
	d, err := l.Against(ctx, e.layers, portable)
	if d == nil && err == nil && e.small != nil {
		l = e.lab(task + ", on " + onMiniature)
		l.Device, on = device, onMiniature
		d, err = l.Against(ctx, e.small, portable)
	}
	if err != nil {
		return nil, fmt.Errorf("comparing %s: %w", task, err)
	}
	if d == nil {
		return nil, nil
	}
	return &Finding{Kind: KernelFault, On: on, Difference: d}, nil
}
