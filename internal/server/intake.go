package server

import (
	"crypto/rand"
	"net/http"
	"time"
)

// readBody has read take the fields of a request, and refuses any that it leaves.
func readBody(body []byte, read func(*object)) error {
	o, err := parseBody(body)
	if err != nil {
		return err
	}
	read(o)
	o.refuseRest()
	return o.err()
}

func readText(o *object, read func(*object) textRequest) textRequest {
	q := read(o)
	readCaller(o, &q.outline().generation)
	return q
}

// admit takes a place for a request that names a model, or none. The gate's leave gives it back.
func (s *Server) admit(model string) error {
	if s.config.OnlyName && model != "" && model != s.config.Name {
		return s.noSuchModel(model)
	}
	return s.gate.enter()
}

// replier answers the requests that read understands. One takes its place only once it has arrived and is sound.
func (s *Server) replier(read func(*object) textRequest) func(*response, *http.Request, Model) error {
	return func(w *response, r *http.Request, model Model) error {
		body := &upload{gate: s.gate}
		defer body.release()
		var q textRequest
		if err := body.decode(w, r, func(o *object) { q = readText(o, read) }); err != nil {
			return err
		}
		e := &exchange{request: q, outline: q.outline(), w: w, source: model, metrics: s.metrics, arrived: time.Now()}
		// A key counts even if this server asks for none, since a proxy may have checked it.
		e.generation.CacheScope = joinScope(bearer(r), e.generation.CacheScope)
		if err := s.admit(e.model); err != nil {
			return err
		}
		defer s.gate.leave()
		if err := q.check(r.Context(), model); err != nil {
			return err
		}
		if e.generation.NoCache && e.n > 1 {
			// The choices share their prompt with each other, and with nobody else.
			e.generation.NoCache, e.generation.CacheScope = false, rand.Text()
			defer model.Forget(e.generation.CacheScope)
		}
		head := envelope{ID: e.idPrefix + rand.Text(), Object: e.object, Created: e.arrived.Unix(), Model: s.config.Name, Choices: []any{}}
		if e.stream {
			return e.sendStream(r.Context(), head)
		}
		return e.sendWhole(r.Context(), head)
	}
}
