// Command peerbench times jacquard beside llama.cpp, or beside itself under
// other flags. The two take turns, so that a machine that speeds up or slows
// down during the run favours neither.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}
