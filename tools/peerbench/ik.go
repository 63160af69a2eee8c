package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const ikName = "ik_llama.cpp"

// ikArm is ik_llama.cpp's llama-bench, with flash attention and the repacking of weights each on and off.
func ikArm(path, flags string) arm {
	command := append([]string{path, "-o", "json", "-ngl", "0"}, strings.Fields(flags)...)
	settings := bothWays(command, []string{"-fa", "--flash-attn"}, []string{"-rtr", "--run-time-repack"})
	return arm{name: ikName, command: command, settings: settings, dialect: ikDialect{}}
}

// ikDialect has no depth. It decodes after a prompt that it does not time, and cannot prefill after one.
type ikDialect struct{}

var errIKDepth = errors.New("--ik cannot time a prefill at a depth; give -p 0 or -d 0")

func (ikDialect) flags(w workload, t test) []string {
	if t.Depth > 0 {
		return []string{"-r", strconv.Itoa(w.repetitions), "-p", "0", "-n", "0", "-gp", fmt.Sprintf("%d,%d", t.Depth, t.Gen)}
	}
	return []string{"-r", strconv.Itoa(w.repetitions), "-p", strconv.Itoa(t.Prompt), "-n", strconv.Itoa(t.Gen)}
}

func (ikDialect) rate(out output, t test) (float64, error) {
	want := fmt.Sprintf("tg%d", t.Gen)
	if t.Prompt > 0 {
		want = fmt.Sprintf("pp%d", t.Prompt)
	} else if t.Depth > 0 {
		want += fmt.Sprintf("@pp%d", t.Depth)
	}
	var rows []struct {
		Test string  `json:"test"`
		Rate float64 `json:"avg_ts"`
	}
	// Remarks on repacking can come after the opening bracket.
	_, rest, _ := strings.Cut(string(out.text), "{")
	if err := json.Unmarshal([]byte("[{"+rest), &rows); err != nil {
		return 0, fmt.Errorf("did not print a benchmark's JSON: %w", err)
	}
	if len(rows) != 1 || rows[0].Test != want || rows[0].Rate <= 0 {
		return 0, fmt.Errorf("should have reported a speed for %s alone, but gave %v", want, rows)
	}
	return rows[0].Rate, nil
}
