package server

import (
	"crypto/rand"
	"net/http"
	"time"
)

func decode(body []byte, read func(*object) textRequest) (textRequest, error) {
	o, err := parseBody(body)
	if err != nil {
		return nil, err
	}
	q := read(o)
	readCaller(o, &q.outline().generation)
	o.refuseRest()
	return q, o.err()
}

// replier answers the requests that read understands. One takes its place only once it has arrived and is sound.
func (s *Server) replier(read func(*object) textRequest) func(*response, *http.Request, Model) error {
	return func(w *response, r *http.Request, model Model) error {
		body := &upload{gate: s.gate}
		defer body.release()
		q, err := body.decode(w, r, read)
		if err != nil {
			return err
		}
		e := &exchange{request: q, outline: q.outline(), w: w, source: model, metrics: s.metrics, arrived: time.Now()}
		// A key counts even if this server asks for none, since a proxy may have checked it.
		e.generation.CacheScope = joinScope(bearer(r), e.generation.CacheScope)
		if s.config.OnlyName && e.model != "" && e.model != s.config.Name {
			return s.noSuchModel(e.model)
		}
		if err := s.gate.enter(); err != nil {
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
