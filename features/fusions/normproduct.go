package fusions

import (
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
)

// normProductTokens is the least step in which the normalised rows are worth not writing.
const normProductTokens = 9

// normProductOp works out only each row's RMS factor, and applies it as a narrow
// float product reads the row. So the normalised rows are never written out.
type normProductOp struct {
	norm graph.RMSNorm
	// scale is 1 if no Scale lies between.
	scale  float32
	matrix *graph.Weight
}

func (normProductOp) Kind() string { return "fuse_hc_rms_scale_proj" }

func (op normProductOp) String() string { return op.matrix.Name }

func normProduct() fusion {
	return fusion{kernels: on(compileNormProduct, gpuNormProduct), fuse: fuseNormProduct, ds4: "HC_RMS_SCALE_PROJ", phases: graph.FastPrefill}
}

func fuseNormProduct(g *graph.Graph, n *graph.Node) {
	product, ok := n.Op.(graph.MatMul)
	if !ok || product.Matrix.Type.Quantized() || product.Matrix.Rows() > cpu.NarrowCols || n.In[0].Domain != graph.PerToken {
		return
	}
	op, x := normProductOp{scale: 1, matrix: product.Matrix}, n.In[0]
	if scale, scaling, ok := graph.MatchSole[graph.Scale](x); ok {
		op.scale, x = scale.Factor, scaling.In[0]
	}
	norm, norming, ok := graph.MatchSole[graph.RMSNorm](x)
	if ok && norm.Scale.Cols() == x.Width && g.AtLeast(normProductTokens) {
		op.norm = norm
		g.Replace(op, norming.In, n.Out...)
	}
}

func compileNormProduct(c *cpu.Compiler, op normProductOp, n *graph.Node) []cpu.Job {
	x, width := c.Floats(n.In[0]), n.In[0].Width
	factor, weights := c.NormFactor(op.norm), c.Vector(op.norm.Scale)
	times, mul := c.Scale(width), c.Mul(width)
	return []cpu.Job{c.NarrowProduct(op.matrix, n.Out[0], func(row int) float32 { return factor(x.Row(row)) },
		func(dst []float32, row, col int, factor float32) {
			times(dst, x.Row(row)[col:], factor)
			mul(dst, dst, weights[col:])
			if op.scale != 1 {
				times(dst, dst, op.scale)
			}
		})}
}
