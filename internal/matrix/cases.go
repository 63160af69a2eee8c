package matrix

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/zclconf/go-cty/cty"

	"github.com/jacquard/jacquard/capabilities"
)

// maxRuns is the most variations that Runs lists.
const maxRuns = 32

// Case is a set of facts to compare two matrices on.
type Case[T any] struct {
	Name  string
	Facts T
}

// Devices lists one device of each kind that either matrix tells apart, on each
// back end that can drive it. The pair is that device as each matrix imagines it.
func Devices(a, b *Matrix) (cases []Case[[2]capabilities.Device]) {
	tests := slices.Concat(a.tests(), b.tests())
	readsArch := slices.ContainsFunc(tests, func(t *cond) bool {
		return slices.Contains(t.reads, "device.arch") || slices.Contains(t.reads, "device.device_id")
	})
	type kind struct{ vendor, api, was, is, label string }
	seen := map[kind]bool{}
	add := func(label string, backends []string, pair [2]capabilities.Device) {
		for _, api := range backends {
			pair[0].API, pair[1].API = api, api
			_, was, _ := a.classify(pair[0])
			_, is, _ := b.classify(pair[1])
			family := lo.Ternary(is == Unknown, was, is)
			whole, alone := kind{pair[0].Vendor, api, was, is, ""}, kind{pair[0].Vendor, api, was, is, label}
			// A chip that moves between families is named itself, unless a family comes or goes with it.
			stays := family != Unknown && (was == is || a.families.has(family) != b.families.has(family))
			if seen[alone] || stays && seen[whole] && !readsArch {
				continue
			}
			name := lo.Ternary(stays && !seen[whole], family, label)
			seen[whole], seen[alone] = true, true
			cases = append(cases, Case[[2]capabilities.Device]{name + "/" + api, pair})
		}
	}
	for _, name := range lo.Union(b.families.names, a.families.names) {
		old, now := a.families.byName[name], b.families.byName[name]
		old, now = lo.CoalesceOrEmpty(old, now), lo.CoalesceOrEmpty(now, old)
		backends := lo.Union(b.backends(now.vendor, now), a.backends(old.vendor, old))
		if len(backends) == 0 {
			backends = []string{""}
		}
		for _, k := range slices.Concat(now.marks, old.marks) {
			add(k.text, backends, [2]capabilities.Device{k.on(a.typicalDevice(old)), k.on(b.typicalDevice(now))})
		}
	}
	for _, name := range lo.Union(b.vendors.names, a.vendors.names) {
		d := capabilities.Device{Vendor: name}
		add(Unknown+" "+name, lo.Union(b.backends(name, nil), a.backends(name, nil)), [2]capabilities.Device{d, d})
	}
	return cases
}

// Runs lists a run and the variations of it that the matrices' conditions tell apart.
func Runs(run capabilities.Run, matrices ...*Matrix) []Case[capabilities.Run] {
	var tried table[[]cty.Value]
	for _, t := range lo.FlatMap(matrices, func(m *Matrix, _ int) []*cond { return m.tests() }) {
		for _, fact := range t.reads {
			name, ok := strings.CutPrefix(fact, "run.")
			values := candidates(fact, t.literals)
			if cache, derived := strings.CutPrefix(name, "quantized_"); derived {
				name, values = "cache_type_"+cache, []cty.Value{cty.StringVal("f16"), cty.StringVal("q8_0")}
			}
			if ok {
				tried.set(name, append(tried.byName[name], values...))
			}
		}
	}
	cases := []Case[capabilities.Run]{{"", run}}
	for _, name := range tried.names {
		current := runValue(run).GetAttr(name)
		values := lo.Reject(lo.UniqBy(tried.byName[name], cty.Value.GoString), func(v cty.Value, _ int) bool {
			return v.RawEquals(current) || v.RawEquals(cty.Zero) || v.RawEquals(cty.StringVal(anotherText))
		})
		from := cases
		for _, v := range values {
			for _, c := range from[:min(len(from), maxRuns-len(cases))] {
				cases = append(cases, vary(c, name, v))
			}
		}
	}
	cases[0].Name = "default settings"
	return cases
}

func vary(c Case[capabilities.Run], name string, value cty.Value) Case[capabilities.Run] {
	for field, v := range reflect.ValueOf(&c.Facts).Elem().Fields() {
		if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag != name {
			continue
		}
		switch value.Type() {
		case cty.String:
			v.SetString(value.AsString())
		case cty.Bool:
			v.SetBool(value.True())
		default:
			n, _ := value.AsBigFloat().Int64()
			v.SetInt(n)
		}
		c.Name = strings.TrimSpace(fmt.Sprintf("%s %s=%v", c.Name, name, v))
	}
	return c
}

// tests lists every test of the matrix.
func (m *Matrix) tests() (tests []*cond) {
	seen := map[*cond]bool{}
	for _, f := range slices.Concat(m.features.values(), m.admissions.values()) {
		for _, r := range f.Rules {
			r.match.walk(seen, func(c *cond) { tests = append(tests, c) })
		}
	}
	return tests
}

// anotherText equals no text that a matrix compares with, since those are in lower case.
const anotherText = "Other"

// candidates lists values of a fact that, between them, give comparisons with
// the literals every outcome that they can have. Numeric facts are counts.
func candidates(fact string, literals []cty.Value) (values []cty.Value) {
	kind, _ := factType(fact)
	literals = lo.Filter(literals, func(v cty.Value, _ int) bool { return v.Type().Equals(kind) })
	switch {
	case kind.Equals(cty.Bool):
		return []cty.Value{cty.True, cty.False}
	case fact == "run.prefill":
		return lo.Map(prefillModes(), func(mode string, _ int) cty.Value { return cty.StringVal(mode) })
	case kind.Equals(cty.String):
		return append(literals, cty.StringVal(anotherText))
	}
	values = []cty.Value{cty.Zero}
	for _, v := range literals {
		x, _ := v.AsBigFloat().Float64()
		for _, n := range []float64{math.Ceil(x) - 1, math.Floor(x), math.Floor(x) + 1} {
			values = append(values, cty.NumberIntVal(int64(min(max(n, 0), 1<<53))))
		}
	}
	return values
}
