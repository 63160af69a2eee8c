package tests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

const embedRoute, rerankRoute = "/v1/embeddings", "/v1/rerank"

func openEncoder(t *testing.T, path string) *jacquard.Model {
	t.Helper()
	model, err := jacquard.Open(t.Context(), path, jacquard.WithEnvironment(nil))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

// refuses takes a request's body, and the param and code of its fault.
func (r replica) refuses(t *testing.T, route string, faults map[string]string) {
	t.Helper()
	for body, want := range faults {
		status, answer := r.fetch(t, route, body)
		got := decode[struct{ Error struct{ Param, Code string } }](t, answer).Error
		assert.Equal(t, "400 "+want, fmt.Sprint(status, " ", got.Param, " ", got.Code), "%.80s", body)
	}
}

func TestTheServersVectorsAreTheLibrarys(t *testing.T) {
	path := testmodel.Encoder(t, "bert")
	server, model := startServer(t, "-m", path), openEncoder(t, path)
	long := strings.Repeat("a b ", 4000)
	for body, want := range map[string][]jacquard.Vector{
		`"a b"`:                            lo.Must(model.Embed(t.Context(), []string{"a b"}, jacquard.Embedding{})),
		`["c", "a b"], "dimensions": 3`:    lo.Must(model.Embed(t.Context(), []string{"c", "a b"}, jacquard.Embedding{Dimensions: 3})),
		`"` + long + `", "truncate": true`: lo.Must(model.Embed(t.Context(), []string{long}, jacquard.Embedding{Truncate: true})),
		`[5, 6]`:                           lo.Must(model.EmbedTokens(t.Context(), [][]int32{{5, 6}}, jacquard.Embedding{})),
		`[[5, 6], [7]], "user": "ada"`:     lo.Must(model.EmbedTokens(t.Context(), [][]int32{{5, 6}, {7}}, jacquard.Embedding{})),
	} {
		status, answer := server.fetch(t, embedRoute, `{"input": `+body+`}`)
		require.Equal(t, http.StatusOK, status, "%s", answer)
		got := decode[struct {
			Data []struct {
				Index     int
				Embedding []float32
			}
			Usage map[string]int
		}](t, answer)
		require.Len(t, got.Data, len(want))
		for i, item := range got.Data {
			assert.Equal(t, []any{i, want[i].Values}, []any{item.Index, item.Embedding})
		}
		assert.Equal(t, lo.SumBy(want, func(v jacquard.Vector) int { return v.Tokens }), got.Usage["prompt_tokens"])
	}
	server.refuses(t, embedRoute, map[string]string{
		`{"input": ["a", "` + long + `"]}`:                     "input[1] context_length_exceeded",
		`{"input": [[5], [1000000]]}`:                          "input[1] invalid_value",
		`{"input": [[]]}`:                                      "input[0] invalid_value",
		`{"input": ["a", null]}`:                               "input[1] invalid_type",
		`{"input": []}`:                                        "input invalid_value",
		`{"input": [` + strings.Repeat(`"a",`, 2048) + `"a"]}`: "input invalid_value",
		`{"input": [5, "a"]}`:                                  "input invalid_type",
		`{"input": "a", "dimensions": 100000}`:                 "dimensions invalid_value",
		`{"input": "a", "prompt_name": "quest"}`:               "prompt_name invalid_value",
		`{"input": "a", "encoding_format": "int8"}`:            "encoding_format unsupported_value",
		`{"input": "a", "normalize": false}`:                   "normalize unknown_parameter",
	})
	server.refuses(t, chatRoute, map[string]string{`{"messages": [{"role": "user", "content": "Hi"}]}`: "model unsupported_value"})
	server.refuses(t, rerankRoute, map[string]string{`{"query": "a", "documents": ["b"]}`: "model unsupported_value"})
	startServer(t, "-m", testmodel.GGUF(t, "llama", dtype.F16)).refuses(t, embedRoute, map[string]string{`{"input": "a"}`: "model unsupported_value"})
}

func TestTheServersRanksAreTheLibrarys(t *testing.T) {
	path, documents := testmodel.Encoder(t, "bert-reranker"), []string{"b", "c d e", "a a"}
	server, ranks := startServer(t, "-m", path), lo.Must(openEncoder(t, path).Rerank(t.Context(), "a", documents, jacquard.Reranking{}))
	want := lo.Map(ranks[:2], func(r jacquard.Rank, _ int) any {
		return map[string]any{"index": r.Index, "relevance_score": r.Score, "document": map[string]string{"text": documents[r.Index]}}
	})
	for _, list := range []string{`["b", "c d e", "a a"]`, `[{"text": "b"}, {"text": "c d e"}, {"text": "a a"}]`} {
		_, answer := server.fetch(t, rerankRoute, `{"query": "a", "top_n": 2, "return_documents": true, "documents": `+list+`}`)
		assert.JSONEq(t, string(lo.Must(json.Marshal(want))), string(decode[struct{ Results json.RawMessage }](t, answer).Results))
	}
	server.refuses(t, rerankRoute, map[string]string{
		`{"query": "a", "documents": ["b", "` + strings.Repeat("a b ", 4000) + `"]}`: "documents[1] context_length_exceeded",
		`{"query": "a", "documents": [{"image": "b"}]}`:                              "documents[0].text missing_required_parameter",
		`{"documents": ["b"], "query": "` + strings.Repeat("a b ", 4000) + `"}`:      "query context_length_exceeded",
		`{"documents": ["b"]}`: "query missing_required_parameter",
	})
}

// The client asks for base64 unless it is told otherwise.
func TestOpenAIsClientGetsTheSameVectorsInEitherEncoding(t *testing.T) {
	const script = `
import openai, struct, sys
client = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key=sys.argv[2], max_retries=0)
packed, plain = (client.embeddings.create(model="any", input=["a b", "c"], **more).data for more in ({}, {"encoding_format": "float"}))
bits = lambda data: [struct.pack("f", x) for item in data for x in item.embedding]
assert bits(packed) == bits(plain) and len(packed) == 2
`
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "-c", script, startServer(t, "-m", testmodel.Encoder(t, "bert")).URL, serverKey)
	cmd.Env = append(cmd.Environ(), "no_proxy=127.0.0.1")
	printed, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s", printed)
}
