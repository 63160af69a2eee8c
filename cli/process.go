package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/jacquard/jacquard/backends/gpus"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

// A GPU's driver runs inside the process that loads it, and can crash or hang it.
// So the commands start themselves again, and leave the driver to the child.
// Timing is left to children too, since each process has its own luck with memory.

// childEnv holds a child's task, in JSON.
const childEnv = "JACQUARD_CHILD"

// firstArgs are those that the program was started with. It may change os.Args on its way to Main, and a child takes the same way.
var firstArgs = slices.Clone(os.Args[min(1, len(os.Args)):])

// childTask is what a child is for.
type childTask struct {
	// Probe names a back end whose devices it is to print, in place of running the command.
	Probe string `json:"probe,omitempty"`
	// TimingJob names a file of plans that it is to time, in place of running the command.
	TimingJob string `json:"timing,omitempty"`
	// TrialJob names a file with a GPU that it is to try, in place of running the command.
	TrialJob string `json:"trial,omitempty"`
	// Device, if set, is what the automatic choice came to.
	Device string `json:"device,omitempty"`
	// HeartbeatFile is where it says how the command is getting on.
	HeartbeatFile string `json:"heartbeat,omitempty"`
}

// heartbeat is what that file holds.
type heartbeat struct {
	// Beat differs whenever there has been progress.
	Beat int    `json:"beat"`
	Task string `json:"task"`
	// Status is set once the command has ended.
	Status *int `json:"status"`
}

func (h heartbeat) task() string { return cmp.Or(h.Task, "starting") }

// heartbeatInterval is how often a heartbeat is written and read.
const heartbeatInterval = 100 * time.Millisecond

// process is the running program.
type process struct {
	path string
	childTask
	// trialDeadline is how long a trial may go without progress.
	trialDeadline time.Duration
	last          heartbeat
	written       time.Time
}

// thisProcess returns nil if the program cannot be started again.
func thisProcess() *process {
	path, err := os.Executable()
	if err != nil {
		return nil
	}
	p := &process{path: path, trialDeadline: defaultTrialDeadline}
	_ = json.Unmarshal([]byte(environ.Read().Vars[childEnv]), &p.childTask) // a parent has no task
	return p
}

// canSpawn keeps a child from probing or supervising in children of its own.
func (p *process) canSpawn() bool { return p != nil && p.childTask == childTask{} }

// child is the same command line, with a task.
func (p *process) child(ctx context.Context, e childTask) *exec.Cmd {
	text, _ := json.Marshal(e) // strings always encode
	cmd := exec.CommandContext(ctx, p.path, firstArgs...)
	cmd.Env = environ.With(childEnv + "=" + string(text))
	return cmd
}

// endedFromOutside reports whether a child's end says nothing of its driver: a user ended it, or a system that was short of memory.
func endedFromOutside(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return false
	}
	status, known := exit.Sys().(syscall.WaitStatus)
	return known && status.Signaled() && slices.Contains([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP}, status.Signal())
}

// heartbeat tells a parent that the command is making progress with a task.
func (p *process) heartbeat(task string) {
	if p != nil && p.HeartbeatFile != "" && (task != p.last.Task || time.Since(p.written) > heartbeatInterval) {
		p.last.Task = task
		p.beat()
	}
}

// finish tells a parent that the command has ended. Go's own status for a crash is that of wrong usage.
func (p *process) finish(status int) int {
	if p != nil && p.HeartbeatFile != "" {
		p.last.Status = &status
		p.beat()
	}
	return status
}

func (p *process) beat() {
	p.last.Beat++
	p.written = time.Now()
	text, _ := json.Marshal(p.last)
	_ = os.WriteFile(p.HeartbeatFile, text, 0o600) // a parent that hears nothing says so
}

// withDrivers adds the GPU back ends, but for those that the caller has brought its own of.
func withDrivers(plugins []plugin.Plugin) []plugin.Plugin {
	all := slices.Clone(plugins)
	for _, driver := range gpus.All() {
		if !slices.ContainsFunc(plugins, func(p plugin.Plugin) bool {
			own, is := p.(plugin.Backend)
			return is && own.Name() == driver.(plugin.Backend).Name()
		}) {
			all = append(all, driver)
		}
	}
	return all
}
