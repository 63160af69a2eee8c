package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
)

//go:embed embed_onnx.py
var onnxScript string

// embedPeers has a running process for each setting of each arm. They sleep while the others have their turns.
type embedPeers struct {
	arms []arm
	ways map[string]embedFunc
}

func wayName(a arm, setting []string) string { return a.name + " " + strings.Join(setting, " ") }

func (b embedBench) startPeers(ctx context.Context) (peers embedPeers, stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	peers.ways = map[string]embedFunc{}
	add := func(name string, start func(context.Context, []string, *sync.WaitGroup) (embedFunc, error), settings ...string) {
		a := arm{name: name}
		for i := 0; err == nil && i < len(settings); i++ {
			a.settings = append(a.settings, strings.Fields(settings[i]))
			peers.ways[wayName(a, a.settings[i])], err = start(ctx, a.settings[i], &running)
		}
		peers.arms = append(peers.arms, a)
	}
	if b.peer != "" {
		err = checkNative(ctx, b.peer, hostInstructions())
		add("llama.cpp", b.startLlama, "-fa on -np 32", "-fa off -np 32", "-fa on -np 8", "-fa off -np 8", "-fa on -np 1", "-fa off -np 1")
	}
	if b.onnx != "" {
		add("ONNX Runtime", b.startONNX, "batch 1", "batch 8", "batch 32")
	}
	return peers, func() {
		cancel()
		running.Wait()
	}, err
}

// startLlama gives each slot a context of 512. The number of slots is how many texts a step can take.
func (b embedBench) startLlama(ctx context.Context, setting []string, running *sync.WaitGroup) (embedFunc, error) {
	slots, err := strconv.Atoi(setting[len(setting)-1])
	if err != nil {
		return nil, err
	}
	s := &server{flags: strings.Join(setting, " ")}
	embed := func(ctx context.Context, texts []string) ([]float32, error) {
		var answer struct{ Data []struct{ Embedding []byte } }
		status, err := s.post(ctx, "/v1/embeddings", map[string]any{"input": texts, "encoding_format": "base64"}, &answer)
		if err != nil || len(answer.Data) != len(texts) {
			return nil, errors.Join(fmt.Errorf("llama-server %s gave %s, and %d vectors", s.flags, status, len(answer.Data)), err)
		}
		vector := make([]float32, len(answer.Data[0].Embedding)/4)
		return vector, binary.Read(bytes.NewReader(answer.Data[0].Embedding), binary.LittleEndian, vector)
	}
	args := []string{b.peer, "-m", b.model, "-t", strconv.Itoa(b.threads), "--embeddings", "-c", strconv.Itoa(512 * slots), "-b", "512", "-ub", "512"}
	return embed, s.start(ctx, args, running, func() error {
		_, err := embed(ctx, []string{"Hello"})
		return err
	})
}

func (b embedBench) startONNX(ctx context.Context, setting []string, running *sync.WaitGroup) (embedFunc, error) {
	cmd := exec.CommandContext(ctx, b.python, "-c", onnxScript, b.onnx, strconv.Itoa(b.threads), setting[1])
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	running.Go(func() { _ = cmd.Wait() }) // it ends when it is killed, or has said why
	answers := json.NewDecoder(out)
	return func(_ context.Context, texts []string) (vector []float32, err error) {
		if err := errors.Join(json.NewEncoder(in).Encode(texts), answers.Decode(&vector)); err != nil {
			return nil, fmt.Errorf("ONNX Runtime gave no vector: %w", err)
		}
		return vector, nil
	}, nil
}
