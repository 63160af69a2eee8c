package server

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"
)

const (
	healthPath = "/health"
	modelsPath = "/v1/models"
)

// route is what answers at a path. An error that it returns goes to the client.
type route struct {
	// name is the path, less whatever a client chose, so that metrics have few labels.
	name, method string
	answer       func(w *response, r *http.Request, model Model) error
}

// route returns one with no answer for a path that is unknown.
func (s *Server) route(path string) route {
	switch path {
	case "/v1/chat/completions":
		return route{path, http.MethodPost, s.replier(readChat)}
	case "/v1/completions":
		return route{path, http.MethodPost, s.replier(readCompletion)}
	case "/v1/embeddings":
		return route{path, http.MethodPost, s.encoder(readEmbeddings)}
	case "/v1/rerank":
		return route{path, http.MethodPost, s.encoder(readReranking)}
	case modelsPath:
		return route{path, http.MethodGet, s.listModels}
	case healthPath:
		return route{path, http.MethodGet, s.health}
	case "/metrics":
		return route{path, http.MethodGet, s.metrics.answer}
	case "/plan":
		return route{path, http.MethodGet, plan}
	}
	if strings.HasPrefix(path, modelsPath+"/") {
		return route{modelsPath + "/{id}", http.MethodGet, s.showModel}
	}
	return route{name: "other"}
}

func (s *Server) handle(rw http.ResponseWriter, r *http.Request) {
	start, w, to := time.Now(), newResponse(rw, r), s.route(strings.TrimSuffix(r.URL.Path, "/"))
	if err := s.dispatch(w, r, to); err != nil {
		failure := explain(r.Context(), err)
		if failure.status == http.StatusInternalServerError {
			s.config.Logger.Warn("a request failed", "route", to.name, "error", err)
		}
		w.fail(failure)
	}
	s.metrics.request(to.name, w.status, time.Since(start))
	w.end(r)
}

func (s *Server) dispatch(w *response, r *http.Request, to route) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.config.Logger.Warn("a request panicked", "stack", string(debug.Stack()))
			err = fmt.Errorf("the server has a bug; please report it with its log: %v", p)
		}
	}()
	if err := s.guard.checkSite(w.Header(), r); err != nil {
		return err
	}
	if isPreflight(r) {
		allowPreflight(w, r)
		return nil
	}
	if err := s.guard.checkKey(r); err != nil && to.name != healthPath {
		return err
	}
	switch model := s.model.Load(); {
	case to.answer == nil:
		return refuse(http.StatusNotFound, "unknown_url",
			"there is nothing at %s; try /v1/chat/completions, /v1/completions, /v1/embeddings, /v1/rerank, /v1/models, /health, /metrics or /plan", quote(r.URL.Path))
	case r.Method != to.method && (r.Method != http.MethodHead || to.method != http.MethodGet):
		w.Header().Set("Allow", to.method)
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s, not %s", to.name, to.method, quote(r.Method))
	case model == nil:
		return refuse(http.StatusServiceUnavailable, "loading", "the model is loading; try again soon")
	default:
		return to.answer(w, r, *model)
	}
}

// health leaves the cause of a failure to the log, since it answers without a key.
func (s *Server) health(w *response, r *http.Request, model Model) error {
	if s.gate.isClosed() {
		return errStopping
	}
	ctx, cancel := context.WithTimeout(r.Context(), healthTime)
	defer cancel()
	fault := model.Health(ctx)
	wasFailing := s.failing.Swap(fault != nil)
	if fault != nil {
		if !wasFailing {
			s.config.Logger.Warn("the model has stopped working, so /health answers 503", "error", fault)
		}
		return refuse(http.StatusServiceUnavailable, "model_failed", "the model has stopped working; the server's log says why")
	}
	return w.json(map[string]string{"status": "ok"})
}

func plan(w *response, _ *http.Request, model Model) error { return w.json(model.Plan()) }

func (s *Server) listModels(w *response, _ *http.Request, model Model) error {
	return w.json(map[string]any{"object": "list", "data": []any{s.describe(model)}})
}

func (s *Server) showModel(w *response, r *http.Request, model Model) error {
	if id := strings.TrimPrefix(r.URL.Path, modelsPath+"/"); id != s.config.Name {
		return s.noSuchModel(id)
	}
	return w.json(s.describe(model))
}

// describe gives the context's size under the name that vLLM's clients look for.
func (s *Server) describe(model Model) any {
	return map[string]any{
		"id": s.config.Name, "object": "model", "created": s.started.Unix(), "owned_by": "jacquard",
		"max_model_len": model.Settings().Context,
	}
}

func (s *Server) noSuchModel(id string) error {
	return &apiError{http.StatusNotFound, "model_not_found", "model", fmt.Sprintf("there is no model %s here; this server has %q", quote(id), s.config.Name)}
}
