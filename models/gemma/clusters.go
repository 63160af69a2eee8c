package gemma

import (
	"encoding/binary"
	"fmt"
	"math"
	"sync"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/view"
)

const (
	centroidsName, orderName = "masked_embd_centroids", "masked_embd_ordering"
	// scoredKey is ours. It says how many clusters are scored.
	scoredKey, usualScored = "centroid_top_k", 32
)

// clusters spares an assistant most of its head. The vocabulary is sorted into clusters
// of one size, and only those with the nearest centroids are scored, as experts would be.
type clusters struct {
	centroids, stack *graph.Weight
	scored, size     int
	// order lists the tokens, cluster by cluster. It is first called as the stack is loaded.
	order func() ([]int32, error)
}

// loadClusters returns nil for a file that has none.
func loadClusters(h *header.Reader, s decoder.Sizes) *clusters {
	if !h.Has(centroidsName + ".weight") {
		return nil
	}
	count, table := h.Rows(centroidsName+".weight"), h.Indices(orderName, s.Vocabulary)
	c := &clusters{centroids: h.Tensor(centroidsName+".weight", s.Width, count), scored: h.CountOr(scoredKey, usualScored), size: s.Vocabulary / count}
	if s.Vocabulary%count != 0 || c.scored > count {
		h.Failf("%d tokens do not make %d clusters of one size, of which %d are scored (%s)", s.Vocabulary, count, c.scored, h.Key(scoredKey))
	}
	c.order = sync.OnceValues(func() ([]int32, error) { return readOrder(*table) })
	return c
}

func readOrder(table graph.Weight) ([]int32, error) {
	view.Narrow(&table)
	data, err := table.Source.Rows(0, 1, make([]byte, table.Bytes()))
	if err != nil {
		return nil, err
	}
	order := make([]int32, table.Cols())
	for i := range order {
		order[i] = int32(binary.LittleEndian.Uint32(data[4*i:]))
		if order[i] < 0 || int(order[i]) >= len(order) {
			return nil, fmt.Errorf("tensor %s names token %d of %d; download or convert it again", table.Name, order[i], len(order))
		}
	}
	return order, nil
}

// sort presents the head as a stack, with a matrix for each cluster.
func (c *clusters) sort(head *graph.Weight) {
	c.stack = view.Gather(head.Name+"[clusters]", []int{head.Cols(), c.size, head.Rows() / c.size}, head, c.order)
}

// score gives the logits of the chosen clusters, and then their numbers.
func (c *clusters) score(g *graph.Graph, hidden *graph.Value) *graph.Value {
	chosen := g.TopK(g.MatMul(hidden, c.centroids), c.scored)
	return g.Concat(g.ExpertMatMul(hidden, chosen, c.stack), chosen)
}

// expand puts those logits in their tokens' places. No other token can be guessed.
func (c *clusters) expand(logits, result []float32) {
	for i := range logits {
		logits[i] = float32(math.Inf(-1))
	}
	order, _ := c.order() // the model would not have opened
	for slot, cluster := range result[c.scored*c.size:] {
		// A device that has gone wrong may name any cluster.
		if !(cluster >= 0 && cluster < float32(len(order)/c.size)) {
			continue
		}
		for i, token := range order[int(cluster)*c.size:][:c.size] {
			logits[token] = result[slot*c.size+i]
		}
	}
}
