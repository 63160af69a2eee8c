package main

import (
	"bytes"
	"errors"
	"slices"
	"strings"
)

// startArm is a program that continues a prompt, and prints nothing before the first token.
func startArm(name string, command []string, flags string, settings ...[]string) arm {
	return arm{name: name, command: slices.Concat(command, strings.Fields(flags)), settings: settings, dialect: startDialect{}}
}

func jacquardStart(name, path, flags string) arm {
	return startArm(name, []string{path, "run", "--raw"}, flags, nil)
}

// peerStart spares the peer its warm-up.
func peerStart(name, path, flags string, settings ...[]string) arm {
	return startArm(name, []string{path, "-ngl", "0", "--no-warmup", "--no-display-prompt"}, flags, settings...)
}

// llamaStarts has the weights repacked, which is slower to load and faster to run, and not.
var llamaStarts = [][]string{{"-no-cnv", "--fit", "off"}, {"-no-cnv", "--fit", "off", "--no-repack"}}

const startPrompt = "Once upon a time, in a village by the sea, there lived"

type startDialect struct{}

func (startDialect) flags(w workload, _ test) []string {
	return []string{"-c", "4096", "--temp", "0", "-n", "1", "-f", w.promptFile}
}

func (startDialect) rate(out output, _ test) (float64, error) {
	if len(bytes.TrimSpace(out.text)) == 0 {
		return 0, errors.New("printed no token; use a model whose first one is visible")
	}
	return 1 / out.first.Seconds(), nil
}
