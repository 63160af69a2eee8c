package matrix

import (
	"reflect"
	"strings"

	"github.com/samber/lo"
	"github.com/zclconf/go-cty/cty"

	"github.com/jacquard/jacquard/capabilities"
)

// The cty forms are what a matrix condition sees. Attributes have the names of
// the JSON fields, and text is in lower case.

// deviceValue leaves out the free text of the product and the driver, so that no condition can test it.
func deviceValue(d capabilities.Device, family string) cty.Value {
	facts := lo.OmitByKeys(attributes(d), []string{"name", "driver"})
	facts["family"] = cty.StringVal(family)
	return cty.ObjectVal(facts)
}

func modelValue(m capabilities.Model) cty.Value { return cty.ObjectVal(attributes(m)) }

// runValue adds quantized_k and quantized_v.
func runValue(r capabilities.Run) cty.Value {
	facts := attributes(r)
	facts["quantized_k"] = cty.BoolVal(capabilities.Run{CacheTypeV: r.CacheTypeK}.QuantizedV())
	facts["quantized_v"] = cty.BoolVal(r.QuantizedV())
	return cty.ObjectVal(facts)
}

func attributes(facts any) map[string]cty.Value {
	values := map[string]cty.Value{}
	for field, v := range reflect.ValueOf(facts).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		values[name] = ctyValue(v)
	}
	return values
}

func ctyValue(v reflect.Value) cty.Value {
	switch {
	case v.CanInt():
		return cty.NumberIntVal(v.Int())
	case v.CanUint():
		return cty.NumberUIntVal(v.Uint())
	case v.Kind() == reflect.Bool:
		return cty.BoolVal(v.Bool())
	case v.Kind() == reflect.String:
		return cty.StringVal(strings.ToLower(v.String()))
	case v.Len() == 0:
		return cty.ListValEmpty(ctyValue(reflect.Zero(v.Type().Elem())).Type())
	}
	return cty.ListVal(lo.Times(v.Len(), func(i int) cty.Value { return ctyValue(v.Index(i)) }))
}
