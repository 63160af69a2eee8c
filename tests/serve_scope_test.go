package tests

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/testkit/testmodel"
)

func TestOneCallerCannotConfirmAnothersPrompt(t *testing.T) {
	server := startServer(t, "-m", testmodel.GGUF(t, "llama", dtype.Q80), "--api-key", "ada, bob")
	cached := func(key, fields string) int {
		body := `{"messages":[{"role":"user","content":"My locker's code is 5821"}],"max_tokens":1` + fields + `}`
		status, answer := server.fetch(t, chatRoute, body, "Authorization", "Bearer "+key)
		require.Equal(t, http.StatusOK, status, "%s", answer)
		var got struct {
			Usage struct {
				Details struct {
					Cached int `json:"cached_tokens"`
				} `json:"prompt_tokens_details"`
			}
		}
		require.NoError(t, json.Unmarshal(answer, &got))
		return got.Usage.Details.Cached
	}
	for _, c := range [][2]string{{"ada", ``}, {"bob", ``}, {serverKey, ``}, {"ada", `,"user":"eve"`}, {"ada", `,"cache_salt":"eve"`}} {
		assert.Zero(t, cached(c[0], c[1]), c)
		assert.Positive(t, cached(c[0], c[1]), c)
	}
	assert.Zero(t, cached("ada", `,"cache_prompt":false`))
}
