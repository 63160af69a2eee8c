package matrix

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/zclconf/go-cty/cty"

	"github.com/jacquard/jacquard/capabilities"
)

func TestConditionsCannotSeeTheProductName(t *testing.T) {
	v := deviceValue(capabilities.Device{Name: "Apple M3", Arch: "GFX90A", DeviceID: 7}, "")
	assert.False(t, v.Type().HasAttribute("name"))
	assert.Equal(t, "gfx90a", v.GetAttr("arch").AsString())
	assert.True(t, v.GetAttr("device_id").RawEquals(cty.NumberIntVal(7)))
}

func TestAModelsTypeDoesNotDependOnItsValues(t *testing.T) {
	full := capabilities.Model{Layers: 2, WeightTypes: []string{"q8_0"}}
	assert.True(t, modelValue(full).Type().Equals(modelValue(capabilities.Model{}).Type()))
}

func TestQuantizedCaches(t *testing.T) {
	for name, want := range map[string]bool{"f32": false, "F16": false, "bf16": false, "": false, "q8_0": true, "turbo3": true} {
		v := runValue(capabilities.Run{CacheTypeK: "f16", CacheTypeV: name})
		assert.Equal(t, want, v.GetAttr("quantized_v").True(), name)
		assert.False(t, v.GetAttr("quantized_k").True())
	}
}
