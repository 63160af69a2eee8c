package modelfile

import (
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
)

// Target is what Requantize converts to: a type for most matrices, with finer ones for some. It has llama.cpp's name.
type Target string

// mix is what a Target stands for.
type mix struct {
	name Target
	base dtype.Type
	// fileType is the value of general.file_type.
	fileType uint32
	// medium gives Q6_K to half of the value and down matrices.
	medium bool
}

var mixes = []mix{
	{"Q8_0", dtype.Q80, 7, false},
	{"Q6_K", dtype.Q6K, 18, false},
	{"Q5_K_M", dtype.Q5K, 17, true},
	{"Q5_K_S", dtype.Q5K, 16, false},
	{"Q4_K_M", dtype.Q4K, 15, true},
	{"Q4_K_S", dtype.Q4K, 14, false},
	{"Q4_0", dtype.Q40, 2, false},
	{"TQ4_1S", dtype.TQ41S, 44, false},
	{"TQ3_1S", dtype.TQ31S, 43, false},
}

// Targets lists them all.
func Targets() []Target { return lo.Map(mixes, func(m mix, _ int) Target { return m.name }) }

// ParseTarget finds one of the Targets in any letter case. Q4_K and Q5_K stand for their M mixes.
func ParseTarget(name string) (Target, error) {
	m, err := Target(name).mix()
	return m.name, err
}

func (t Target) mix() (mix, error) {
	var names []string
	for _, m := range mixes {
		if name := Target(strings.ToUpper(string(t))); m.name == name || m.name == name+"_M" {
			return m, nil
		}
		names = append(names, string(m.name))
	}
	return mix{}, fmt.Errorf("cannot quantise to %.40q; the choices are %s", t, strings.Join(names, ", "))
}
