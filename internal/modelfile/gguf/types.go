package gguf

import (
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

// otherTypes names the ids that ggml has and dtype does not.
var otherTypes = map[dtype.Type]string{
	4: "Q4_2", 5: "Q4_3", 9: "Q8_1", 15: "Q8_K", 24: "I8", 25: "I16", 28: "F64",
	31: "Q4_0_4_4", 32: "Q4_0_4_8", 33: "Q4_0_8_8", 36: "IQ4_NL_4_4", 37: "IQ4_NL_4_8", 38: "IQ4_NL_8_8",
	41: "Q1_0", 42: "Q2_0",
}

// fp8 is what llama.cpp's converter keeps an FP8 model in, unless it is told otherwise.
const fp8 dtype.Type = 43

// reading is one thing that an ambiguous id may mean.
type reading struct {
	// sizedAs has the same block size.
	sizedAs dtype.Type
	// refusal, if not empty, names a type that is not sizedAs itself.
	refusal string
}

// ambiguous lists the readings of the ids that forks of llama.cpp have used for
// more than one type, the likelier first. Only a tensor's size tells them apart.
var ambiguous = map[dtype.Type][]reading{
	44: {{sizedAs: dtype.TQ31S}, {dtype.TQ41S, "44 with 20 bytes a block"}},
	45: {{sizedAs: dtype.TQ31S}, {sizedAs: dtype.TQ41S}},
	46: {{sizedAs: dtype.TQ41S}, {dtype.TQ31S, "TQ3_4S"}},
}

// numbering holds the readings that the tensors of a model leave possible, once
// one of them has ruled some out.
type numbering map[dtype.Type][]reading

func (n numbering) readings(id dtype.Type) []reading {
	if left, narrowed := n[id]; narrowed {
		return left
	}
	return ambiguous[id]
}

// observe rules out the readings that would not fill the tensor's room.
func (n numbering) observe(t *tensor, alignment int) error {
	readings := n.readings(t.id)
	if readings == nil {
		return nil
	}
	fitting := slices.DeleteFunc(slices.Clone(readings), func(r reading) bool {
		size := r.sizedAs.Bytes(t.values)
		return t.room < size || t.room >= size+alignment
	})
	if len(fitting) > 0 {
		n[t.id] = fitting
		return nil
	}
	if t.last && slices.ContainsFunc(readings, func(r reading) bool { return t.room < r.sizedAs.Bytes(t.values) }) {
		return incomplete("it ends before the data of tensor %.80q does", t.name)
	}
	return fmt.Errorf("tensor %.80q has type id %d and %d bytes for %d values, which fits neither %s nor %s as this file numbers them; "+
		"the file is damaged, or from a fork of llama.cpp that gives the id another meaning",
		t.name, uint32(t.id), t.room, t.values, dtype.TQ31S, dtype.TQ41S)
}

// typeOf gives a tensor's type, after all have been observed.
func (n numbering) typeOf(t *tensor) (dtype.Type, error) {
	name, known := otherTypes[t.id]
	switch readings := n.readings(t.id); {
	case readings != nil && readings[0].refusal == "":
		return readings[0].sizedAs, nil
	case readings != nil:
		name = readings[0].refusal
		if t.last {
			name += " (unless the file is incomplete)"
		}
	case t.id.Supported():
		return t.id, nil
	case t.id == fp8:
		return 0, fmt.Errorf("tensor %.80q has weight type F8_E4M3, which is not supported in a GGUF; "+
			"use the model's folder, or convert it with --fp8-as-q8", t.name)
	case !known:
		name = fmt.Sprint(uint32(t.id))
	}
	return 0, fmt.Errorf("tensor %.80q has weight type %s, which is not supported; the supported types are %s",
		t.name, name, quant.TypeNames(dtype.All()))
}
