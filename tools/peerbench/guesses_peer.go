package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// server is a llama-server under some flags.
type server struct{ flags, url string }

// startServers starts one for each --peer-flags. They sleep while the others have their turns.
func (b guessBench) startServers(ctx context.Context) (servers []server, stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	stop = func() {
		cancel()
		running.Wait()
	}
	if b.peer != "" {
		err = checkNative(ctx, b.peer, hostInstructions())
	}
	for i := 0; err == nil && i < len(b.peerFlags); i++ {
		servers = append(servers, server{flags: b.peerFlags[i]})
		args, brief := []string{b.peer, "-m", b.model, "-t", strconv.Itoa(b.threads), "-c", "2048", "-np", "1"}, b
		brief.tokens = 2
		err = servers[i].start(ctx, args, &running, func() error {
			_, err := servers[i].try(ctx, brief, prompt{text: "Hello"}, 1)
			return err
		})
	}
	if err != nil {
		stop()
	}
	return servers, stop, err
}

// start runs a command with the flags, and waits until a first request succeeds, which also warms it.
func (s *server) start(ctx context.Context, command []string, running *sync.WaitGroup, first func() error) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.url = "http://" + listener.Addr().String()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	if err := errors.Join(err, listener.Close()); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{"--host", "127.0.0.1", "--port", port}, strings.Fields(s.flags))...)
	ended := make(chan error, 1)
	running.Go(func() {
		output, err := cmd.CombinedOutput()
		ended <- fmt.Errorf("%s ended: %w\n%s", cmd, err, output[max(0, len(output)-1000):])
	})
	for {
		select {
		case err := <-ended:
			return err
		case <-time.After(200 * time.Millisecond):
		}
		if first() == nil {
			return nil
		}
	}
}

// post reads the reply into answer, and returns its status.
func (s *server) post(ctx context.Context, path string, fields map[string]any, answer any) (status string, err error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return "no request", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, bytes.NewReader(body))
	if err != nil {
		return "no request", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "no reply", err
	}
	return response.Status, errors.Join(json.NewDecoder(response.Body).Decode(answer), response.Body.Close())
}

func (s *server) try(ctx context.Context, b guessBench, p prompt, seed int) (outcome, error) {
	var answer struct {
		Timings struct {
			Tokens   int     `json:"predicted_n"`
			DecodeMS float64 `json:"predicted_ms"`
			PromptMS float64 `json:"prompt_ms"`
			Guesses  int     `json:"draft_n"`
			Accepted int     `json:"draft_n_accepted"`
		} `json:"timings"`
	}
	status, err := s.post(ctx, "/v1/chat/completions", map[string]any{
		"messages": []map[string]string{{"role": "user", "content": p.text}}, "max_tokens": b.tokens, "cache_prompt": false,
		"temperature": b.temperature, "top_k": 40, "top_p": 1, "min_p": 0, "seed": seed,
	}, &answer)
	if err != nil || answer.Timings.Tokens == 0 {
		return outcome{}, errors.Join(fmt.Errorf("llama-server %s gave %s, and no timings", s.flags, status), err)
	}
	t := answer.Timings
	return outcome{
		way: "llama.cpp " + s.flags, rate: 1000 * float64(t.Tokens-1) / t.DecodeMS,
		prefill: time.Duration(t.PromptMS * float64(time.Millisecond)), guesses: t.Guesses, accepted: t.Accepted,
	}, nil
}
