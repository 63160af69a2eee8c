package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/resolve"
)

// startTrial starts a run, and returns once its trial's process is on the GPU.
func (m *machine) startTrial() (run *exec.Cmd, child int) {
	run = m.command("jacquard", briefRun...)
	require.NoError(m.t, run.Start())
	require.Eventually(m.t, func() bool { return m.count("trial") > 0 }, time.Minute, 10*time.Millisecond)
	return run, lo.Must(strconv.Atoi(strings.TrimPrefix(namesIn(m.t, m.users)[0], "trial ")))
}

// That is what the system does to a process when memory runs out.
func TestAKilledTrialIsNoVerdict(t *testing.T) {
	m := newMachine(t, "stall")
	run, child := m.startTrial()
	require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
	require.NoError(t, run.Wait(), run.Stderr)
	_, log := said(run)
	assert.Regexp(t, `it could not be tried: .*signal: killed`, log)
	assert.Equal(t, resolve.TrialDue, m.plan().Trials[0].Outcome)
}

func TestASuspendedTrialHasNotHung(t *testing.T) {
	m := newMachine(t, "pause")
	run, child := m.startTrial()
	signal := func(s syscall.Signal) {
		require.NoError(t, run.Process.Signal(s))
		require.NoError(t, syscall.Kill(child, s))
	}
	signal(syscall.SIGSTOP)
	time.Sleep(4 * time.Second) // past the deadline
	require.NoError(t, os.WriteFile(filepath.Join(m.users, "go on"), nil, 0o600))
	signal(syscall.SIGCONT)
	require.NoError(t, run.Wait(), run.Stderr)
	assert.Positive(t, m.plan().Trials[0].Speedup, run.Stderr)
}

func TestNoProcessIsStartedForADriverThatIsNotInstalled(t *testing.T) {
	m := newMachine(t, "")
	children := func(library string) []string {
		folder := t.TempDir()
		t.Setenv(childrenEnv, folder)
		t.Setenv(resolve.LibraryEnv("metal"), "")
		for _, api := range []string{"cuda", "hip", "vulkan"} {
			t.Setenv(resolve.LibraryEnv(api), library)
		}
		m.succeed("resolve")
		return namesIn(t, folder)
	}
	assert.Len(t, children(os.DevNull), 4)
	assert.Len(t, children(filepath.Join(m.temp, "absent.so")), 1, "for the fake GPU")
}
