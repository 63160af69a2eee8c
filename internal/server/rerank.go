package server

import (
	"context"
	"errors"
	"math"

	"github.com/jacquard/jacquard"
)

// reranking is a request to /v1/rerank, in the shape that Jina, Cohere, vLLM and llama.cpp share.
type reranking struct {
	query     string
	documents []string
	top       int
	echo      bool
	how       jacquard.Reranking
}

func readReranking(o *object) encoderRequest {
	o.require("query", "documents")
	q := &reranking{
		query: o.text("query"), top: o.integer("top_n", maxInputs, 1, math.MaxInt32), echo: o.flag("return_documents", false),
		how: jacquard.Reranking{Truncate: o.flag("truncate", false)},
	}
	checkList(o, "documents")
	if o.opens("documents", "a list", '[') && o.err() == nil && !o.view("documents").decode(&q.documents) {
		q.documents = nil
		o.each("documents", func(document *object) {
			document.require("text")
			q.documents = append(q.documents, document.text("text"))
		})
	}
	return q
}

func (q *reranking) run(ctx context.Context, model Model) (_ map[string]any, tokens int, _ error) {
	ranks, err := model.Rerank(ctx, q.query, q.documents, q.how)
	if _, ofQuery := errors.AsType[*jacquard.RequestError](err); ofQuery {
		return nil, 0, badParam("context_length_exceeded", "query", err.Error())
	} else if err != nil {
		return nil, 0, blameText(err, "documents")
	}
	results := []any{}
	for i, rank := range ranks {
		if tokens += rank.Tokens; i >= q.top {
			continue
		}
		result := map[string]any{"index": rank.Index, "relevance_score": rank.Score}
		if q.echo {
			result["document"] = map[string]string{"text": q.documents[rank.Index]}
		}
		results = append(results, result)
	}
	return map[string]any{"results": results}, tokens, nil
}
