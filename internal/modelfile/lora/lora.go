// Package lora reads low-rank adapters, as llama.cpp and PEFT save them, and puts them on a model's weights or merges them in.
package lora

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

const (
	embeddingName = "token_embd.weight"
	outputName    = "output.weight"
)

// Adapter is one file's changes, in GGUF's terms.
type Adapter struct {
	// Name is for messages, and Scale multiplies the whole.
	Name  string
	Scale float32

	changes []change
	// copies is the model's own matrices that were saved with the adapter.
	copies []*graph.Weight
}

// change is what is added to one matrix. The embedding's Down has a row for each token.
type change struct {
	graph.LowRank
	matrix string
	scale  float32
}

// pairs gathers the two factors of each matrix, in the order of the file.
type pairs struct {
	names   []string
	factors map[string]*graph.LowRank
}

func (p *pairs) of(name string) *graph.LowRank {
	if p.factors == nil {
		p.factors = map[string]*graph.LowRank{}
	}
	if p.factors[name] == nil {
		p.names, p.factors[name] = append(p.names, name), new(graph.LowRank)
	}
	return p.factors[name]
}

func (p *pairs) check() error {
	if len(p.names) == 0 {
		return errors.New("it has no LoRA tensors")
	}
	for _, name := range p.names {
		for _, w := range []*graph.Weight{p.factors[name].Down, p.factors[name].Up} {
			switch {
			case w == nil:
				return fmt.Errorf("it has only one of the two tensors for %.100q; download or convert it again", name)
			case len(w.Shape) > 2:
				return errExperts(name)
			case w.Type.Integer() || w.Cols() == 0 || w.Rows() == 0:
				return fmt.Errorf("its tensor %.100q is %s with shape %v, which is no matrix of weights", w.Name, w.Type, w.Shape)
			}
		}
	}
	return nil
}

func errExperts(name string) error {
	return fmt.Errorf("it adapts %.100q, and adapters on routed experts are not supported; merge it with the program that trained it", name)
}

func errLeftOver(name string) error {
	return fmt.Errorf("its tensor %.100q is no LoRA factor, which is not supported; merge it with the program that trained it", name)
}

// CheckType refuses a GGUF file that is no plain LoRA adapter.
func CheckType(md plugin.Metadata) error {
	switch kind, _ := md.String("adapter.type"); {
	case md["general.type"] != "adapter":
		return errors.New("it is a model, and no adapter; name it with -m")
	case kind != "lora":
		return fmt.Errorf("an adapter of the type %.40q is not supported; lora is", kind)
	case md["adapter.alora.invocation_tokens"] != nil:
		return errors.New("an activated LoRA (aLoRA) is not supported")
	}
	return nil
}

// FromGGUF reads what llama.cpp's convert_lora_to_gguf.py writes.
func FromGGUF(file, model *plugin.File) (*Adapter, error) {
	architecture, _ := model.Metadata.String("general.architecture")
	if err := CheckType(file.Metadata); err != nil {
		return nil, err
	}
	if own, _ := file.Metadata.String("general.architecture"); own != architecture {
		return nil, fmt.Errorf("it is for a %.40s model, and this is a %s model", own, architecture)
	}
	var found pairs
	for _, w := range file.Weights {
		if name, ok := strings.CutSuffix(w.Name, ".lora_a"); ok {
			found.of(name).Down = w
		} else if name, ok := strings.CutSuffix(w.Name, ".lora_b"); ok {
			found.of(name).Up = w
		} else {
			return nil, errLeftOver(w.Name)
		}
	}
	if err := found.check(); err != nil {
		return nil, err
	}
	alpha, _ := file.Metadata.Float("adapter.lora.alpha")
	a := new(Adapter)
	for _, name := range found.names {
		c := change{*found.factors[name], name, 1}
		if alpha != 0 {
			c.scale = float32(alpha / float64(c.Up.Cols()))
		}
		a.changes = append(a.changes, c)
	}
	return a, nil
}

// Apply returns a model with adapters on its weights. Those on one matrix become one, of the sum of their ranks. It reads no weights.
func Apply(model *plugin.File, adapters []*Adapter) (*plugin.File, error) {
	type place struct {
		weight int
		lookup bool
	}
	byName, changes := map[string]int{}, map[place][]change{}
	for i, w := range model.Weights {
		byName[w.Name] = i
	}
	for _, a := range adapters {
		for _, c := range a.changes {
			i, ok := byName[c.matrix]
			if !ok && c.matrix == outputName {
				i, ok = byName[embeddingName]
			}
			c.scale *= a.Scale
			err := fmt.Errorf("it adapts %.100q, which this model lacks; it is for another model, or that matrix cannot be adapted", c.matrix)
			if ok {
				err = c.fits(model.Weights[i])
			}
			if err != nil {
				return nil, fmt.Errorf("the adapter %s: %w", a.Name, err)
			}
			at := place{i, c.matrix == embeddingName}
			changes[at] = append(changes[at], c)
		}
	}
	adapted := &plugin.File{Metadata: model.Metadata, Weights: slices.Clone(model.Weights)}
	for at, all := range changes {
		w := *adapted.Weights[at.weight]
		if at.lookup {
			w.Adapter.Lookup = sum(all)
		} else {
			w.Adapter.Product = sum(all)
		}
		adapted.Weights[at.weight] = &w
	}
	return adapted, nil
}

func (c change) fits(w *graph.Weight) error {
	rank, cols, rows := c.Down.Rows(), c.Down.Cols(), c.Up.Rows()
	if c.matrix == embeddingName {
		rank, cols, rows = c.Down.Cols(), c.Up.Rows(), c.Down.Rows()
	}
	switch {
	case len(w.Shape) > 2:
		return errExperts(c.matrix)
	case rank != c.Up.Cols():
		return fmt.Errorf("its two tensors for %s have the ranks %d and %d; download or convert it again", c.matrix, rank, c.Up.Cols())
	case cols != w.Cols() || rows != w.Rows():
		return fmt.Errorf("its %s is %d by %d, and the model's is %d by %d; it is for another model", c.matrix, rows, cols, w.Rows(), w.Cols())
	case !isFinite(c.scale):
		return fmt.Errorf("its scale for %s is %v", c.matrix, c.scale)
	}
	return nil
}

// CheckUsed refuses an adapter that a family's graph would pass over, as it does for a matrix that it takes apart or never multiplies by.
func CheckUsed(model *plugin.File, network plugin.Network) error {
	unused := map[*graph.Weight]bool{}
	downs := func(w *graph.Weight) (all []*graph.Weight) {
		for pair := range slices.Chunk(w.Adapter.Weights(), 2) {
			all = append(all, pair[0])
		}
		return all
	}
	for _, w := range model.Weights {
		for _, down := range downs(w) {
			unused[down] = true
		}
	}
	if len(unused) == 0 {
		return nil
	}
	g := graph.New(graph.Decode, 1)
	_ = g.Finish(network.Build(g)) // a mistake shows when the model loads, and the nodes are listed even so
	for _, n := range g.Nodes {
		switch op := n.Op.(type) {
		case graph.MatMul:
			delete(unused, op.Matrix)
		case graph.Embed:
			delete(unused, op.Table)
		}
	}
	for _, w := range model.Weights {
		if slices.ContainsFunc(downs(w), func(down *graph.Weight) bool { return unused[down] }) {
			return fmt.Errorf("an adapter on %s is not supported in this family; merge it with jacquard quantize --lora", w.Name)
		}
	}
	return nil
}
