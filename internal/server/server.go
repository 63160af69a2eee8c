// Package server answers OpenAI's HTTP API with a model, and reports on itself
// at /health, /metrics and /plan.
package server

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/resolve"
)

// What a client may take of the server's time.
const (
	headerTime = 10 * time.Second
	// transferTime is how long a request may take to arrive, and how long in all its answer may wait to be read.
	transferTime = time.Minute
	// idleTime outlasts a proxy's own, so that the proxy is the one to hang up.
	idleTime = 2 * time.Minute
	// healthTime is how long /health waits for a trial of the model.
	healthTime = 2 * time.Second
	// flushTime is for the last bytes of each answer, when the server stops.
	flushTime = 2 * time.Second

	maxHeader = 64 << 10
)

// Model is what the server needs of a [jacquard.Model].
type Model interface {
	Chat(ctx context.Context, messages []jacquard.Message, g jacquard.Generation) iter.Seq2[jacquard.Chunk, error]
	Complete(ctx context.Context, prompt string, g jacquard.Generation) iter.Seq2[jacquard.Chunk, error]
	Embed(ctx context.Context, texts []string, e jacquard.Embedding) ([]jacquard.Vector, error)
	EmbedTokens(ctx context.Context, texts [][]int32, e jacquard.Embedding) ([]jacquard.Vector, error)
	Rerank(ctx context.Context, query string, documents []string, r jacquard.Reranking) ([]jacquard.Rank, error)
	Forget(scope string)
	Health(ctx context.Context) error
	Tokenizer() *jacquard.Tokenizer
	Settings() capabilities.Run
	Sampling() jacquard.Sampling
	Plan() *resolve.Plan
	Stats() jacquard.Stats
	KernelCalls() map[string]int64
	Counters() map[string]int64
}

// Config says how a server behaves.
type Config struct {
	// Name is the model's id. With OnlyName, a request for any other is refused.
	Name     string
	OnlyName bool
	// Keys, if there are any, guard everything but /health. None is empty.
	Keys []string
	// Hosts and Origins are let in beside this machine's own. "*" is any.
	Hosts, Origins []string
	// Parallel is how many replies the model makes at once, and Queue how many more requests may wait.
	Parallel, Queue int
	// Drain is how long the requests under way have to end, once the server is told to stop.
	Drain time.Duration
	// Logger hears of the server's own faults, and not of its clients'.
	Logger *slog.Logger
}

// Server is one model behind one listener.
type Server struct {
	config  Config
	started time.Time
	guard   guard
	gate    *gate
	metrics *metrics
	// model is nil while it loads.
	model atomic.Pointer[Model]
	// failing is what /health last found.
	failing atomic.Bool

	http *http.Server
	// abort cancels every request.
	abort context.CancelCauseFunc
	// stopped is closed once nothing more is accepted, and failure then says why.
	stopped chan struct{}
	failure error
}

// Start takes over a listener, and answers that the model is loading until [Server.Offer].
func Start(listener net.Listener, config Config) *Server {
	requests, abort := context.WithCancelCause(context.Background())
	s := &Server{
		config: config, started: time.Now(), abort: abort, stopped: make(chan struct{}),
		guard: newGuard(config, listener.Addr()), gate: newGate(config.Parallel + config.Queue),
	}
	s.metrics = newMetrics(config, s.gate)
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: headerTime,
		ReadTimeout:       transferTime,
		WriteTimeout:      transferTime,
		IdleTimeout:       idleTime,
		MaxHeaderBytes:    maxHeader,
		ErrorLog:          slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
	go func() {
		defer close(s.stopped)
		s.failure = s.http.Serve(listener)
	}()
	return s
}

// Offer starts to answer with a model. Call it once.
func (s *Server) Offer(model Model) {
	s.metrics.watch(model)
	s.model.Store(&model)
}

// Wait serves until the context ends, and then drains: it refuses new requests,
// and gives the others their time. Whatever it returns, the server is closed.
func (s *Server) Wait(ctx context.Context) error {
	defer s.Close()
	select {
	case <-s.stopped:
		return fmt.Errorf("the server can accept no more connections: %w", s.failure)
	case <-ctx.Done():
	}
	empty := s.gate.close()
	if n := s.gate.requests(); n > 0 {
		s.config.Logger.Info("Stopping once the requests under way have ended; a second signal stops at once", "requests", n, "limit", s.config.Drain)
	}
	select {
	case <-empty:
	case <-time.After(s.config.Drain):
		if n := s.gate.requests(); n > 0 {
			s.config.Logger.Warn("some requests were cut short; --drain gives them longer", "requests", n)
		}
	}
	return nil
}

// Close ends every request with an error, and frees the listener. It may be called again.
func (s *Server) Close() {
	s.abort(errStopping)
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if err := s.http.Shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
		_ = s.http.Close() // it can only fail to close the listener again
	}
	<-s.stopped
}
