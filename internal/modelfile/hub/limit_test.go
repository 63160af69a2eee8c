package hub

import (
	"context"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheHubSaysHowLongToWait(t *testing.T) {
	for _, c := range []struct {
		status int
		header http.Header
		waits  []time.Duration
	}{
		{429, http.Header{"Ratelimit": {`"api";r=0;t=254`}, "Ratelimit-Policy": {`"fixed window";"api";q=500;w=300`}}, []time.Duration{255 * time.Second}},
		{429, http.Header{"Ratelimit": {`"day";r=90;t=8000, "api"; t=20; r=0`}}, []time.Duration{21 * time.Second}},
		{429, http.Header{"Ratelimit": {`"api";r=3;t=200`}, "Retry-After": {"90"}}, []time.Duration{90 * time.Second}},
		{503, http.Header{"Date": {"Wed, 21 Oct 2015 07:28:00 GMT"}, "Retry-After": {"Wed, 21 Oct 2015 07:28:40 GMT"}}, []time.Duration{40 * time.Second}},
		{429, http.Header{"Ratelimit": {"soon"}, "Retry-After": {"-1"}}, nil},
	} {
		h := oneGGUF(t)
		var answered atomic.Bool
		h.answer(func(w http.ResponseWriter, _ *http.Request) bool {
			if answered.Swap(true) {
				return false
			}
			maps.Copy(w.Header(), c.header)
			w.WriteHeader(c.status)
			return true
		})
		h.expect("hf:o/r", weights)
		assert.Equal(t, c.waits, h.waits, c.header)
		require.Len(t, h.warnings, len(c.waits))
		for i, wait := range c.waits {
			assert.Contains(t, h.warnings[i], "waiting "+wait.String())
		}
	}
}

func TestNoRequestIsMadeThatTheHubWouldRefuse(t *testing.T) {
	h := oneGGUF(t)
	h.answer(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodHead {
			w.Header().Set("Ratelimit", `"resolvers";r=0;t=99`)
		} else if r.URL.Path == "/api/models/o/r/revision/main" {
			w.Header().Set("Ratelimit", `"api";r=0;t=200`)
		}
		return false
	})
	h.expect("hf:o/r", weights)
	require.Len(t, h.waits, 1, "files do not wait for the API's quota")
	assert.Greater(t, h.waits[0], time.Second)
	assert.LessOrEqual(t, h.waits[0], 100*time.Second)
}

func TestALimitHoldsUpNeitherACachedModelNorAnInterrupt(t *testing.T) {
	limit := func(h *fakeHub, reset string) {
		h.answer(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Ratelimit", `"api";r=0;t=`+reset)
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
	}
	h := oneGGUF(t)
	limit(h, "3599")
	_, err := h.fetch("hf:o/r")
	require.ErrorContains(t, err, "(HF_TOKEN raises it); try again in 1h0m0s")
	assert.Len(t, h.seen(), 1)

	limit(h, "300")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = Fetch(ctx, "hf:o/r", Options{Env: h.env, Warn: func(string) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)

	h.answer(nil)
	h.expect("hf:o/r", weights)
	limit(h, "300")
	h.expect("hf:o/r", weights)
	assert.Empty(t, h.waits)
}
