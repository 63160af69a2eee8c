package standin

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A test and its library talk through files, so that the library may be in a child process.
// The control file has two words for each fault: the occasions so far, and the one on which it strikes.
const (
	controlFile, complaintsFile = "control", "complaints"
	controlBytes                = 4096
)

// Fault is something that goes wrong in a driver through no mistake of its caller.
type Fault int64

// Each strikes on one kind of occasion.
const (
	// Error fails one call of those that can fail. Calls that only free something cannot.
	Error Fault = iota
	// OutOfMemory fails one allocation.
	OutOfMemory
	// Lost fails a wait without running its work, and then every call until the device is closed.
	Lost
	// Crash aborts the process in a wait, and Hang never returns from one.
	Crash
	Hang
	// Ended is for Metal. It stops a command buffer half way, with [Options.Ending], and the queue still works.
	Ended
)

// Inject makes a fault strike on its nth occasion from now, counting from 1. With 0 it will not.
func Inject(t testing.TB, library string, fault Fault, nth int) {
	t.Helper()
	file, err := os.OpenFile(beside(library, controlFile), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(Occasions(t, library, fault)+nth)), int64(16*fault+8))
	require.NoError(t, err)
	require.NoError(t, file.Close())
}

// Occasions counts those on which a fault could have struck: calls, allocations or waits.
func Occasions(t testing.TB, library string, fault Fault) int {
	t.Helper()
	words, err := os.ReadFile(beside(library, controlFile))
	require.NoError(t, err)
	return int(binary.LittleEndian.Uint64(words[16*fault:]))
}

// Complaints returns the misuses since it was last called, which then no longer fail the test.
func Complaints(t testing.TB, library string) []string {
	t.Helper()
	text, err := os.ReadFile(beside(library, complaintsFile))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(beside(library, complaintsFile), 0))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
}

func beside(library, name string) string { return filepath.Join(filepath.Dir(library), name) }
