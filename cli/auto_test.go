package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/doctor"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
)

// With gpuEnv set, the test binary is both commands, beside a GPU with the fault that faultEnv names.
// The value is a folder, in which each process that takes a step on the GPU leaves its role and its number.
const gpuEnv, commandEnv = "TEST_WITH_GPU", "TEST_COMMAND"

// childrenEnv, if set, is a folder in which each child leaves its number.
const childrenEnv = "TEST_CHILDREN"

func asProgramWithGPU() int {
	if folder := os.Getenv(childrenEnv); folder != "" && os.Getenv("JACQUARD_CHILD") != "" {
		lo.Must0(os.WriteFile(filepath.Join(folder, strconv.Itoa(os.Getpid())), nil, 0o600))
	}
	hang := func() { time.Sleep(time.Hour) }
	// Nothing can recover from another goroutine's panic, as from a fault in C.
	crash := func() { go panic("the driver crashed"); hang() }
	fault, card := os.Getenv(faultEnv), fakegpu.Hopper()
	card.Stepping = func() error {
		role := lo.Ternary(strings.Contains(os.Getenv("JACQUARD_CHILD"), `"trial"`), "trial ", "run ")
		err := os.WriteFile(filepath.Join(os.Getenv(gpuEnv), role+strconv.Itoa(os.Getpid())), nil, 0o600)
		switch fault {
		case "crash":
			crash()
		case "hang", "stall":
			hang()
		case "pause":
			for !slices.ContainsFunc(lo.Must(os.ReadDir(os.Getenv(gpuEnv))), func(e os.DirEntry) bool { return e.Name() == "go on" }) {
				time.Sleep(10 * time.Millisecond)
			}
		}
		return err
	}
	backend := &fakegpu.Backend{API: "fake", Cards: []fakegpu.Card{card}}
	if fault == "probe" {
		backend.Probing = crash
	}
	if fault == "subcommand" {
		if os.Args[1] != "llm" {
			return 2
		}
		os.Args = os.Args[1:]
	}
	return cli.Main(func(ctx context.Context, args []string, streams cli.IO, plugins ...plugin.Plugin) int {
		if fault == "hang" || fault == "pause" {
			cli.SetTrialDeadline(streams, 3*time.Second)
		}
		return lo.Ternary(os.Getenv(commandEnv) == "resolve", cli.Resolve, cli.Jacquard)(ctx, args, streams, plugins...)
	}, backend)
}

// machine is a user's, with one GPU.
type machine struct {
	t                         *testing.T
	model, users, temp, fault string
}

func newMachine(t *testing.T, fault string) *machine {
	m := &machine{t, testmodel.GGUF(t, "llama", dtype.Q80), t.TempDir(), t.TempDir(), fault}
	ownOverlay(t)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("LocalAppData", t.TempDir())
	return m
}

func (m *machine) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(m.t.Context(), lo.Must(os.Executable()), append(args, "-m", m.model, "-t", "1")...)
	cmd.Env = append(cmd.Environ(), gpuEnv+"="+m.users, commandEnv+"="+name, faultEnv+"="+m.fault, "TMPDIR="+m.temp, "TMP="+m.temp)
	cmd.Stdout, cmd.Stderr = new(bytes.Buffer), new(bytes.Buffer)
	return cmd
}

func said(cmd *exec.Cmd) (out, err string) {
	return cmd.Stdout.(*bytes.Buffer).String(), cmd.Stderr.(*bytes.Buffer).String()
}

func (m *machine) succeed(name string, args ...string) (out, err string) {
	cmd := m.command(name, args...)
	require.NoError(m.t, cmd.Run(), cmd.Stderr)
	return said(cmd)
}

var briefRun = []string{"run", "-n", "4", "--temp", "0", "Why?"}

func (m *machine) plan() (plan resolve.Plan) {
	out, _ := m.succeed("resolve", "--json")
	require.NoError(m.t, json.Unmarshal([]byte(out), &plan))
	return plan
}

// count is how many processes have used the GPU in a role.
func (m *machine) count(role string) int {
	return lo.CountBy(namesIn(m.t, m.users), func(name string) bool { return strings.HasPrefix(name, role) })
}

func TestTheFirstRunTriesAGPUInAnotherProcess(t *testing.T) {
	m := newMachine(t, "")
	assert.Equal(t, resolve.TrialDue, m.plan().Trials[0].Outcome)
	out, _ := m.succeed("resolve")
	assert.Regexp(t, `Trial +fake:0, due: the next run tries it`, out)
	m.succeed("jacquard", append(briefRun, "--device", "cpu")...)
	assert.Empty(t, namesIn(t, m.users))

	first, second := m.command("jacquard", briefRun...), m.command("jacquard", briefRun...)
	require.NoError(t, first.Start())
	require.NoError(t, second.Run(), second.Stderr)
	require.NoError(t, first.Wait(), first.Stderr)
	assert.Equal(t, 1, m.count("trial"), "one waits for the other's verdict")
	assert.Empty(t, namesIn(t, m.temp))

	// Which of the two was faster is chance, so the verdict is set each way.
	trial := m.plan().Trials[0]
	require.Positive(t, trial.Speedup, trial.Reason)
	var record map[string]any
	require.NoError(t, json.Unmarshal([]byte(textOf(t, trial.File)), &record))
	for _, c := range []struct {
		outcome, device string
		speedup         float64
		runs            int
	}{{"slower", "cpu", 0.5, 0}, {"faster", "fake", 2, 1}} {
		record["outcome"], record["speedup"] = c.outcome, c.speedup
		require.NoError(t, os.WriteFile(trial.File, lo.Must(json.Marshal(record)), 0o600))
		before := m.count("run")
		_, log := m.succeed("jacquard", briefRun...)
		assert.Empty(t, log)
		assert.Equal(t, c.runs, m.count("run")-before)
		assert.Equal(t, c.device, m.plan().Device.API)

		var report doctor.Report
		out, _ := m.succeed("jacquard", "doctor", "-d", "40", "--json")
		require.NoError(t, json.Unmarshal([]byte(out), &report))
		assert.Equal(t, c.device, report.Device.API, "doctor examines what a run takes")
	}
	assert.Equal(t, 1, m.count("trial"))
	out, _ = m.succeed("resolve")
	assert.Regexp(t, `Auto +admitted by no rule and not verified, but in a trial`, out)
}

func TestADriverThatBreaksLeavesTheCPURunningAndIsRemembered(t *testing.T) {
	for fault, c := range map[string]struct {
		outcome resolve.TrialOutcome
		line    string
		trials  int
	}{
		"crash": {resolve.TrialCrashed, `fake:0 is passed over: the process that tried it crashed while comparing .*: panic: the driver crashed`, 1},
		"hang":  {resolve.TrialHung, `fake:0 is passed over: the process that tried it hung while comparing .*no progress in 3s`, 1},
		"probe": {resolve.TrialCrashed, `fake is passed over: its driver crashed the process that asked it`, 0},
	} {
		t.Run(fault, func(t *testing.T) {
			m := newMachine(t, fault)
			want, _ := m.succeed("jacquard", append(briefRun, "--device", "cpu")...)
			got, log := m.succeed("jacquard", briefRun...)
			assert.Equal(t, want, got)
			assert.Regexp(t, c.line, log)

			m.fault = ""
			got, log = m.succeed("jacquard", briefRun...)
			assert.Equal(t, want, got)
			assert.Regexp(t, `^warning: `+c.line+`.*\n$`, log)
			assert.Equal(t, []int{c.trials, 0}, []int{m.count("trial"), m.count("run")})

			trial := m.plan().Trials[0]
			assert.Equal(t, c.outcome, trial.Outcome)
			assert.Contains(t, log, "delete "+trial.File)
			require.NoError(t, os.Remove(trial.File))
			assert.Equal(t, resolve.TrialDue, m.plan().Trials[0].Outcome)
		})
	}
}

func TestAnInterruptedTrialIsNoVerdict(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt")
	}
	m := newMachine(t, "stall")
	cmd := m.command("jacquard", briefRun...)
	require.NoError(t, cmd.Start())
	require.Eventually(t, func() bool { return m.count("trial") > 0 }, time.Minute, 10*time.Millisecond)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())
	_, log := said(cmd)
	assert.Contains(t, log, "interrupted")
	assert.Equal(t, resolve.TrialDue, m.plan().Trials[0].Outcome)
	assert.Empty(t, namesIn(t, m.temp))
}

func TestAProgramMayTakeArgumentsOfItsOwnBeforeMain(t *testing.T) {
	m := newMachine(t, "subcommand")
	_, log := m.succeed("jacquard", append([]string{"llm"}, briefRun...)...)
	assert.NotContains(t, log, "passed over")
	assert.Equal(t, 1, m.count("trial"))
}
