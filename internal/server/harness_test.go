package server

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/resolve"
)

// These tests run a real HTTP server and client over pipes, in a bubble whose clock is not the machine's.

const (
	chatPath       = "/v1/chat/completions"
	completionPath = "/v1/completions"
	hello          = `"messages":[{"role":"user","content":"Hi"}]`
)

// asked is a call that the model received.
type asked struct {
	messages   []jacquard.Message
	prompt     string
	generation jacquard.Generation
}

// scripted is a model that plays chunks, with a pause before each, and then fails if it has an error.
type scripted struct {
	Model     // nil: the routes of encoders are tested with real ones
	chunks    []jacquard.Chunk
	pause     time.Duration
	err       error
	fault     error
	tokenizer *jacquard.Tokenizer
	sampling  jacquard.Sampling

	mu        sync.Mutex
	calls     []asked
	forgotten []string
	running   int
}

func (m *scripted) play(ctx context.Context, call asked) iter.Seq2[jacquard.Chunk, error] {
	return func(yield func(jacquard.Chunk, error) bool) {
		m.mu.Lock()
		m.calls, m.running = append(m.calls, call), m.running+1
		m.mu.Unlock()
		defer func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.running--
		}()
		for _, chunk := range m.chunks {
			select {
			case <-ctx.Done():
				yield(jacquard.Chunk{}, ctx.Err())
				return
			case <-time.After(m.pause):
			}
			if !yield(chunk, nil) {
				return
			}
		}
		if m.err != nil {
			yield(jacquard.Chunk{}, m.err)
		}
	}
}

// busy is how many replies are under way, once everything that can happen without time passing has.
func (m *scripted) busy() int {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running
}

func (m *scripted) Chat(ctx context.Context, messages []jacquard.Message, g jacquard.Generation) iter.Seq2[jacquard.Chunk, error] {
	return m.play(ctx, asked{messages: messages, generation: g})
}

func (m *scripted) Complete(ctx context.Context, prompt string, g jacquard.Generation) iter.Seq2[jacquard.Chunk, error] {
	return m.play(ctx, asked{prompt: prompt, generation: g})
}

func (m *scripted) Forget(scope string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forgotten = append(m.forgotten, scope)
}

func (m *scripted) Health(context.Context) error   { return m.fault }
func (m *scripted) Tokenizer() *jacquard.Tokenizer { return m.tokenizer }
func (m *scripted) Sampling() jacquard.Sampling    { return m.sampling }
func (*scripted) Settings() capabilities.Run       { return capabilities.Run{Context: 32} }
func (*scripted) Plan() *resolve.Plan              { return &resolve.Plan{} }
func (*scripted) Stats() jacquard.Stats {
	return jacquard.Stats{Passes: 3, Tokens: 40, Sequences: 7, Guesses: 9, GuessesAccepted: 6}
}
func (*scripted) KernelCalls() map[string]int64 { return map[string]int64{"fuse_qkv": 9, "tq4_mmq": 0} }
func (*scripted) Counters() map[string]int64    { return map[string]int64{"v_rows_seen": 5} }

var work = jacquard.Usage{PromptTokens: 10, CachedTokens: 4, ReplyTokens: 3, ReasoningTokens: 1, Guesses: 2, GuessesAccepted: 1, Prefill: 30 * time.Millisecond, Decode: 20 * time.Millisecond}

// says is a model that writes some pieces and stops.
func says(pieces ...string) *scripted {
	m := &scripted{}
	for _, piece := range pieces {
		m.chunks = append(m.chunks, jacquard.Chunk{Text: piece})
	}
	m.chunks = append(m.chunks, jacquard.Chunk{Finish: jacquard.FinishStop, Usage: work})
	return m
}

// pipes is a listener that claims an address.
type pipes struct {
	address net.IP
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{IP: p.address, Port: 8080} }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

type rig struct {
	*Server
	t      *testing.T
	pipes  *pipes
	client *http.Client
	log    strings.Builder
}

func serve(t *testing.T, model Model, config Config) *rig {
	return serveAt(t, net.IPv4(127, 0, 0, 1), model, config)
}

// serveAt leaves the server loading if there is no model.
func serveAt(t *testing.T, address net.IP, model Model, config Config) *rig {
	r := &rig{t: t, pipes: &pipes{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}}
	r.client = &http.Client{Transport: &http.Transport{DialContext: r.pipes.dial}}
	config.Name, config.Parallel, config.Logger = "org/tiny", max(config.Parallel, 1), slog.New(slog.NewTextHandler(&r.log, nil))
	r.Server = Start(r.pipes, config)
	if model != nil {
		r.Offer(model)
	}
	t.Cleanup(func() {
		r.Close()
		synctest.Wait()
		assert.Zero(t, r.gate.requests(), "places")
		assert.Zero(t, r.gate.heldBytes(), "bytes")
	})
	return r
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send takes headers as names and values in turn. A status of 0 is a request that got no whole answer.
func (r *rig) send(ctx context.Context, method, path string, body io.Reader, headers ...string) answer {
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost:8080"+path, body)
	require.NoError(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := r.client.Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, response.Header, string(text)}
}

func (r *rig) get(path string, headers ...string) answer {
	return r.send(r.t.Context(), http.MethodGet, path, nil, headers...)
}

func (r *rig) post(path, body string, headers ...string) answer {
	return r.send(r.t.Context(), http.MethodPost, path, strings.NewReader(body), headers...)
}

// begin starts a chat, and returns when it has gone as far as it can for now.
func (r *rig) begin(ctx context.Context, fields string) <-chan answer {
	result := make(chan answer, 1)
	go func() { result <- r.send(ctx, http.MethodPost, chatPath, strings.NewReader("{"+hello+fields+"}")) }()
	synctest.Wait()
	return result
}

// raw is a client that writes some bytes and does no more.
func (r *rig) raw(text string) net.Conn {
	conn, err := r.pipes.dial(r.t.Context(), "", "")
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, text)
	require.NoError(r.t, err)
	return conn
}

// fault is an error's status, type, param and code.
type fault struct {
	status            int
	Type, Param, Code string
}

func (a answer) fault(t *testing.T) fault {
	t.Helper()
	var body struct{ Error map[string]any }
	require.NoError(t, json.Unmarshal([]byte(a.body), &body), a.body)
	assert.Equal(t, "application/json", a.header.Get("Content-Type"))
	require.Len(t, body.Error, 4, a.body)
	assert.NotEmpty(t, body.Error["message"])
	param, _ := body.Error["param"].(string)
	return fault{a.status, body.Error["type"].(string), param, body.Error["code"].(string)}
}

func invalid(status int, param, code string) fault {
	return fault{status, "invalid_request_error", param, code}
}

var randomID = regexp.MustCompile(`cmpl-[A-Z2-7]{26}`)

// plain is the body less what is random.
func (a answer) plain() string { return randomID.ReplaceAllString(a.body, "cmpl-ID") }

func (a answer) events(t *testing.T) (events []string) {
	t.Helper()
	require.Equal(t, "text/event-stream", a.header.Get("Content-Type"), a.body)
	text, whole := strings.CutSuffix(a.plain(), "\n\n")
	require.True(t, whole)
	for event := range strings.SplitSeq(text, "\n\n") {
		data, ok := strings.CutPrefix(event, "data: ")
		require.True(t, ok, event)
		events = append(events, data)
	}
	return events
}

// choices joins those of a stream's events, or of a whole answer, into one list.
func (a answer) choices(t *testing.T) string {
	t.Helper()
	events := []string{a.body}
	if strings.HasPrefix(a.body, "data: ") {
		events = a.events(t)
		require.Equal(t, "[DONE]", events[len(events)-1])
		events = events[:len(events)-1]
	}
	var all []json.RawMessage
	for _, event := range events {
		var e struct{ Choices []json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(event), &e))
		require.NotNil(t, e.Choices, event)
		all = append(all, e.Choices...)
	}
	text, err := json.Marshal(all)
	require.NoError(t, err)
	return string(text)
}
