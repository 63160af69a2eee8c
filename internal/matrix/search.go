package matrix

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/zclconf/go-cty/cty"

	"github.com/jacquard/jacquard/capabilities"
)

const (
	// searchSteps bounds one lint, which can otherwise take exponential time.
	searchSteps = 30_000_000
	// What it costs, in steps, to evaluate a test and to classify a device.
	testSteps, factsSteps = 20, 2000
)

// deviceClass is every device of one family on one back end, with any model and run.
type deviceClass struct {
	*Facts
	// family is nil for a vendor's unknown devices.
	family *family
}

func (m *Matrix) deviceClasses(steps *int, registered []string) (deviceClasses []deviceClass) {
	add := func(vendor string, f *family) {
		backends := m.backends(vendor, f)
		if !m.vendors.has(vendor) {
			backends = lo.Union(backends, registered)
		}
		for _, api := range backends {
			*steps -= factsSteps
			if *steps <= 0 {
				return
			}
			facts := m.Facts(capabilities.Device{API: api, Vendor: vendor}, nil, nil)
			if f != nil {
				facts.Family = f.name
			}
			device := deviceValue(facts.Device, facts.Family).AsValueMap()
			for name, v := range device {
				if name != "api" && name != "vendor" && name != "family" {
					device[name] = cty.UnknownVal(v.Type())
				}
			}
			facts.variables["device"] = cty.ObjectVal(device)
			deviceClasses = append(deviceClasses, deviceClass{facts, f})
		}
	}
	for _, f := range m.families.values() {
		add(f.vendor, f)
	}
	for _, vendor := range lo.Union(m.vendors.names, []string{otherVendor}) {
		add(vendor, nil)
	}
	return deviceClasses
}

// search looks for facts that meet a condition. A plain test is tried on values
// of its fact; any other is taken to be free to hold or not. So it may believe
// in facts that cannot be, but when it finds none there are none.
type search struct {
	deviceClass
	steps *int
	goal  *cond
	// chosen holds the value of a fact, or the truth of a test that is not plain.
	chosen map[string]cty.Value
}

// possible reports whether some facts of a class meet all of want and none of avoid.
func (w deviceClass) possible(steps *int, want *cond, avoid ...*cond) bool {
	goal := &cond{op: opAll, kids: []*cond{want, {op: opNot, kids: []*cond{{op: opAny, kids: avoid}}}}}
	return (&search{w, steps, goal, map[string]cty.Value{}}).run()
}

func (s *search) run() bool {
	if t := s.eval(s.goal); t != Maybe || *s.steps <= 0 {
		return t != No
	}
	test := s.undecided(s.goal)
	defer delete(s.chosen, test.key)
	return slices.ContainsFunc(s.choices(test), func(v cty.Value) bool {
		s.chosen[test.key] = v
		return s.run()
	})
}

func (s *search) eval(c *cond) Truth {
	*s.steps--
	if *s.steps <= 0 {
		return Maybe
	}
	if c.op <= opGroup {
		return c.combine(s.eval)
	}
	if t := s.Facts.eval(c); t != Maybe {
		return t
	}
	v, ok := s.chosen[c.key]
	switch {
	case !ok:
		return Maybe
	case !c.plain:
		return truthOf(v.True())
	}
	*s.steps -= testSteps + len(c.literals)
	root, attribute, _ := strings.Cut(c.reads[0], ".")
	return c.test(map[string]cty.Value{root: cty.ObjectVal(map[string]cty.Value{attribute: v})})
}

// undecided finds a test that keeps a condition open.
func (s *search) undecided(c *cond) *cond {
	for _, kid := range c.kids {
		if s.eval(kid) == Maybe {
			return s.undecided(kid)
		}
	}
	return c
}

func (s *search) choices(test *cond) []cty.Value {
	if !test.plain {
		return []cty.Value{cty.True, cty.False}
	}
	var literals []cty.Value
	s.goal.walk(map[*cond]bool{}, func(c *cond) {
		*s.steps -= len(c.literals)
		if c.plain && c.reads[0] == test.reads[0] {
			literals = append(literals, c.literals...)
		}
	})
	if test.reads[0] == "device.arch" && s.family != nil {
		return lo.Map(s.family.marks, func(k mark, _ int) cty.Value { return cty.StringVal(lo.Ternary(k.basis == byArch, k.text, "")) })
	}
	return lo.UniqBy(candidates(test.reads[0], literals), cty.Value.GoString)
}
