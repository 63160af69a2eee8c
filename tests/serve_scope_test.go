package tests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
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

// The replies are long enough that a window loses the prompt's end.
func TestChoicesReadTheirPromptOnceWithOrWithoutTheCache(t *testing.T) {
	const prompt, choices, reply = 200, 3, 270
	for _, family := range []string{"llama", "gemma3"} {
		server := startServer(t, "-m", testmodel.GGUF(t, family, dtype.Q80), "-t", "1")
		read := func() int {
			_, metrics := server.fetch(t, "/metrics", "")
			return lo.Must(strconv.Atoi(string(regexp.MustCompile(`\njacquard_pass_tokens_total (\d+)`).FindSubmatch(metrics)[1])))
		}
		for _, cache := range []bool{false, false, true} {
			before := read()
			status, answer := server.fetch(t, "/v1/completions", fmt.Sprintf(
				`{"prompt":%q,"n":%d,"max_tokens":%d,"logit_bias":{"55":100},"cache_prompt":%t}`, strings.Repeat("7", prompt), choices, reply, cache))
			require.Equal(t, http.StatusOK, status, "%s", answer)
			var got struct {
				Usage struct {
					Prompt int `json:"prompt_tokens"`
				}
			}
			require.NoError(t, json.Unmarshal(answer, &got))
			// Each later choice reads the prompt's last token, and no choice its own last.
			assert.Equal(t, got.Usage.Prompt+choices*reply-1, read()-before, "%s, cache_prompt %t", family, cache)
		}
	}
}
