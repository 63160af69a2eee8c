package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/load"
	"github.com/jacquard/jacquard/internal/matrix"
)

const (
	// defaultDeadline leaves room to hash or load a model of some hundred gigabytes.
	defaultDeadline = 10 * time.Minute
	// lastWait is how long a child has to go, once it has ended or been told to. One that is stuck in the kernel never does.
	lastWait = 5 * time.Second
	// longestNap is more than a busy machine keeps a parent from looking at its child.
	longestNap = 20 * heartbeatInterval
)

func registerDeadline(flags *pflag.FlagSet, deadline *time.Duration) {
	flags.DurationVar(deadline, "deadline", defaultDeadline, "how long a child process may go without progress before it is called hung")
}

// statusError is the exit status of a child that has said all there is to say.
type statusError int

func (s statusError) Error() string { return fmt.Sprint("exit status ", int(s)) }

// childFailure is the verdict on a child that never finished.
type childFailure struct {
	// Verdict is "crashed" or "hung".
	Verdict string `json:"verdict"`
	Device  string `json:"device"`
	// Task is what it was doing, and Detail how it ended.
	Task    string `json:"task"`
	Detail  string `json:"detail"`
	Healthy bool   `json:"healthy"`
	Switch  string `json:"switch"`
	// killed says that it was ended from outside.
	killed bool
}

// supervise leaves the command to a child if it may use a GPU, and reports whether it has dealt with it.
// If a run would take a GPU by its trial, the child's flags name that.
func (a *app) supervise(ctx context.Context, model *modelFlags, deadline time.Duration) (supervised bool, err error) {
	if deadline <= 0 {
		return true, usageError{errors.New("--deadline must be more than 0")}
	}
	if !a.process.canSpawn() {
		model.device = cmp.Or(lo.FromPtr(a.process).Device, model.device)
		return false, nil
	}
	tried := a.triedGPU(*model)
	device := cmp.Or(tried, model.device)
	if !a.mayUseGPU(device) {
		return false, nil
	}
	file, err := os.CreateTemp("", "jacquard-heartbeat")
	if err != nil {
		return true, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err := file.Close(); err != nil {
		return true, err
	}
	cmd := a.process.child(context.WithoutCancel(ctx), childTask{HeartbeatFile: file.Name(), Device: tried})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.In, a.Out, a.Err
	if err := cmd.Start(); err != nil {
		return true, fmt.Errorf("cannot start a process for the GPU: %w", err)
	}
	last, m := watch(ctx, cmd, file.Name(), deadline, func(string) {})
	switch {
	case last.Status != nil:
		return true, statusError(*last.Status)
	case ctx.Err() != nil:
		return true, ctx.Err()
	}
	m.Device, m.Task, m.Switch = cmp.Or(device, "auto"), last.task(), "--device "+matrix.CPU
	err = a.printResult(m, "Verdict: %s. With --device %s, the process %[1]s while %[3]s (%s).\n"+
		"The driver or a kernel is at fault. Nothing was recorded. %s avoids it.",
		m.Verdict, printable.Line(m.Device), printable.Line(m.Task), m.Detail, m.Switch)
	return true, errors.Join(err, fmt.Errorf("the process that used the GPU %s", m.Verdict))
}

func (a *app) mayUseGPU(device string) bool {
	if !load.IsAuto(device) {
		api, _, _ := strings.Cut(device, ":")
		return !strings.EqualFold(strings.TrimSpace(api), matrix.CPU)
	}
	resolver, err := a.resolver()
	// The command itself reports what is wrong with a matrix.
	return err == nil && len(resolver.Matrix().AdmittedBackends(resolver.Registry())) > 0
}

func (a *app) resolver() (*resolve.Resolver, error) {
	options, err := a.plan.options(a.env)
	if err != nil {
		return nil, err
	}
	return jacquard.NewResolver(a.baseOptions(options...)...)
}

// watch waits for a child, and ends it if its heartbeat stops. The failure counts only if the last heartbeat has no status.
// It passes each beat on to heard.
func watch(ctx context.Context, cmd *exec.Cmd, path string, deadline time.Duration, heard func(task string)) (last heartbeat, _ childFailure) {
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	silence, interrupted := time.NewTimer(deadline), ctx.Done()
	listen := func() {
		var now heartbeat
		// A file that is being written does not decode, and is read again soon.
		if text, _ := os.ReadFile(path); json.Unmarshal(text, &now) != nil || now.Beat == last.Beat {
			return
		}
		last = now
		heard(last.Task)
		if last.Status != nil {
			silence.Reset(lastWait)
		} else if ctx.Err() == nil {
			silence.Reset(deadline)
		}
	}
	// Ctrl-Z, or a paused container, stops both processes, and that time is not the child's silence.
	awake := time.Now()
	resumed := func() bool {
		slept := time.Since(awake) > longestNap && ctx.Err() == nil
		if awake = time.Now(); slept {
			silence.Reset(lo.Ternary(last.Status == nil, deadline, lastWait))
		}
		return slept
	}
	for tick := time.Tick(heartbeatInterval); ; {
		select {
		case <-tick:
			resumed()
			listen()
		case <-interrupted:
			// A terminal has told the child too, and a second interrupt would cut its tidying short.
			time.AfterFunc(lastWait/2, func() { _ = cmd.Process.Signal(os.Interrupt) })
			interrupted = nil
			silence.Reset(lastWait)
		case err := <-ended:
			listen()
			return last, childFailure{Verdict: "crashed", Detail: fmt.Sprint(cmp.Or[error](err, statusError(exitOK))), killed: endedFromOutside(err)}
		case <-silence.C:
			if resumed() {
				continue
			}
			_ = cmd.Process.Kill() // it may have just ended
			select {
			case <-ended:
			case <-time.After(lastWait):
			}
			return last, childFailure{Verdict: "hung", Detail: fmt.Sprintf("no progress in %v", deadline)}
		}
	}
}
