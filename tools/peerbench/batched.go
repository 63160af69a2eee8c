package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// batchedArm is llama-batched-bench, with flash attention on and off, and with one cache for all streams and one for each.
func batchedArm(path, flags string) arm {
	command := append([]string{path, "--output-format", "jsonl", "-ngl", "0"}, strings.Fields(flags)...)
	settings := [][]string{{"-fa", "on"}, {"-fa", "off"}, {"-fa", "on", "-kvu"}, {"-fa", "off", "-kvu"}}
	return arm{name: "llama.cpp", command: command, settings: settings, dialect: batchedDialect{}}
}

type batchedDialect struct{}

// flags repeats the test by listing it several times, and leaves room for caches to be rounded up.
func (batchedDialect) flags(w workload, t test) []string {
	const rounding = 256
	return []string{
		"-c", strconv.Itoa(t.Parallel * (t.Depth + t.Gen + rounding)), "-npp", strconv.Itoa(t.Depth), "-ntg", strconv.Itoa(t.Gen),
		"-npl", strings.Join(slices.Repeat([]string{strconv.Itoa(t.Parallel)}, w.repetitions), ","),
	}
}

func (batchedDialect) rate(out output, t test) (float64, error) {
	var rates []float64
	for line := range bytes.Lines(out.text) {
		var row struct {
			Depth    int     `json:"pp"`
			Gen      int     `json:"tg"`
			Parallel int     `json:"pl"`
			Rate     float64 `json:"speed_tg"`
		}
		if json.Unmarshal(line, &row) == nil && (test{Gen: row.Gen, Depth: row.Depth, Parallel: row.Parallel}) == t && row.Rate > 0 {
			rates = append(rates, row.Rate)
		}
	}
	if len(rates) == 0 {
		return 0, fmt.Errorf("should have reported a speed for %s, but gave %s", t, lastLines(string(out.text)))
	}
	return lo.Mean(rates), nil
}
