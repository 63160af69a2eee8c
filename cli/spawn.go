package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/load"
)

// spawner returns [qualify.Config.Spawn], which is nil if the program cannot start itself again.
func (p *process) spawner(deadline time.Duration) func(context.Context, string) error {
	if p == nil {
		return nil
	}
	return func(ctx context.Context, jobFile string) error {
		return p.spawnJob(ctx, childTask{TimingJob: jobFile}, jobFile, deadline)
	}
}

// spawnJob has a child do the job in a file, and waits for it.
func (p *process) spawnJob(ctx context.Context, task childTask, jobFile string, deadline time.Duration) error {
	beats := jobFile + ".heartbeat"
	defer func() { _ = os.Remove(beats) }() // it is missing if the child died at once
	// The child writes only in its parent's temporary folder, so an interrupt can just kill it.
	task.HeartbeatFile = beats
	cmd := p.child(ctx, task)
	var log bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &log, lastWait/2
	// Nothing is written to this pipe. It closes when this process ends, however that happens.
	_, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("could not start: %w", err)
	}
	last, failure := watch(ctx, cmd, beats, deadline, p.heartbeat)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case last.Status != nil && *last.Status == exitOK:
		return nil
	case last.Status != nil:
		failure.Verdict = "failed"
	}
	text := fmt.Sprintf("%s while %s (%s)", failure.Verdict, last.task(), failure.Detail)
	// One that hung may be writing still.
	if failure.Verdict != "hung" && log.Len() > 0 {
		said, _, _ := strings.Cut(strings.TrimSpace(log.String()), "\n")
		text += ": " + said
	}
	err = errors.New(printable.Line(text))
	if last.Status != nil || failure.killed {
		return err
	}
	return load.Lost(resolve.TrialOutcome(failure.Verdict), err)
}

// doJob is the child's side of spawnJob.
func doJob(do func() error) int {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error is an end too
		os.Exit(exitFailure)
	}()
	if err := do(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitFailure
	}
	return exitOK
}
