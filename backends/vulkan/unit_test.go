package vulkan

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func halvesIntoFloats(m, n, k uint32) cooperativeMatrixPropertiesKHR {
	return cooperativeMatrixPropertiesKHR{
		MSize: m, NSize: n, KSize: k, scope: scopeSubgroupKHR,
		AType: componentTypeFloat16KHR, BType: componentTypeFloat16KHR, CType: componentTypeFloat32KHR, ResultType: componentTypeFloat32KHR,
	}
}

func TestTheLargestShapeThatSuitsIsTaken(t *testing.T) {
	type shapes = []cooperativeMatrixPropertiesKHR
	square := halvesIntoFloats(16, 16, 16)
	intoHalves, ofGroups, saturating := square, square, square
	intoHalves.CType, intoHalves.ResultType = componentTypeFloat16KHR, componentTypeFloat16KHR
	ofGroups.scope--
	saturating.saturatingAccumulation = 1
	for name, c := range map[string]struct {
		kind, subgroup uint32
		offered        shapes
		want           unit
	}{
		"several":                 {physicalDeviceTypeDiscreteGPU, 32, shapes{halvesIntoFloats(16, 8, 8), square, halvesIntoFloats(16, 8, 16)}, unit{16, 16, 16, 32}},
		"wide subgroups":          {physicalDeviceTypeDiscreteGPU, 64, shapes{square}, unit{16, 16, 16, 64}},
		"an oblong":               {physicalDeviceTypeIntegratedGPU, 32, shapes{halvesIntoFloats(8, 16, 16)}, unit{8, 16, 16, 32}},
		"other arithmetic":        {physicalDeviceTypeDiscreteGPU, 32, shapes{intoHalves, ofGroups, saturating}, unit{}},
		"other sizes":             {physicalDeviceTypeIntegratedGPU, 64, shapes{halvesIntoFloats(64, 64, 16), halvesIntoFloats(4, 4, 4)}, unit{}},
		"too few subgroups":       {physicalDeviceTypeIntegratedGPU, 64, shapes{halvesIntoFloats(8, 8, 8)}, unit{}},
		"too many":                {physicalDeviceTypeIntegratedGPU, 16, shapes{square}, unit{}},
		"lavapipe":                {physicalDeviceTypeCPU, 8, shapes{halvesIntoFloats(8, 8, 8)}, unit{8, 8, 8, 8}},
		"lavapipe, another width": {physicalDeviceTypeCPU, 16, shapes{halvesIntoFloats(8, 8, 8)}, unit{}},
	} {
		a := capable(name, c.kind)
		a.more.subgroupSize = c.subgroup
		a.unit = a.bestUnit(c.offered)
		assert.Equal(t, c.want, a.unit, name)
		assert.Equal(t, c.want == unit{}, a.facts(0).NoMatrixUnit, name)
	}
}
