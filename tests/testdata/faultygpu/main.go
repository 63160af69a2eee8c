// Command faultygpu is jacquard, or with COMMAND=resolve that command, beside a back
// end named "fake" whose driver does what FAULT says.
package main

import (
	"os"
	"time"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
)

func main() {
	hang := func() error { time.Sleep(time.Hour); return nil }
	// Nothing can recover from another goroutine's panic, as from a fault in C.
	crash := func() error { go panic("the driver crashed"); return hang() }
	backend := &fakegpu.Backend{API: "fake", Cards: []fakegpu.Card{fakegpu.Hopper()}}
	switch os.Getenv("FAULT") {
	case "probe":
		backend.Probing = func() { _ = crash() }
	case "crash":
		backend.Cards[0].Stepping = crash
	case "hang":
		backend.Cards[0].Stepping = hang
	case "wrong":
		backend.Cards[0].Touch = fakegpu.Skew("attend", 0.1, 0)
	}
	command := cli.Jacquard
	if os.Getenv("COMMAND") == "resolve" {
		command = cli.Resolve
	}
	os.Exit(cli.Main(command, backend))
}
