package tests

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// confine makes a folder a process's whole file system, and takes away the right to ignore its permissions.
func confine(root string) *syscall.SysProcAttr {
	const nobody = 65534
	if os.Geteuid() == 0 {
		return &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	// A new user namespace allows the chroot. With no id mapped, starting the program drops every capability.
	return &syscall.SysProcAttr{Chroot: root, Cloneflags: syscall.CLONE_NEWUSER}
}

func TestTheEmbeddingExampleNeedsOnlyItsModel(t *testing.T) {
	const question = "Why is the sky blue?"
	model := testmodel.GGUF(t, "llama", dtype.Q80)
	root := filepath.Dir(model)
	program := filepath.Join(root, "embed")
	copyExample(t, "embed").goTool("build", "-o", program, ".")

	binary, err := elf.Open(program)
	require.NoError(t, err)
	for _, segment := range binary.Progs {
		assert.NotContains(t, []elf.ProgType{elf.PT_INTERP, elf.PT_DYNAMIC}, segment.Type, "it is not static")
	}
	require.NoError(t, binary.Close())

	want := command(t, "run", "-m", model, "--device", "cpu", "--no-overlay", "--temp", "0", "-n", "200", question)
	require.NotEmpty(t, strings.TrimSpace(string(want)))
	for _, name := range []string{program, model, root} {
		require.NoError(t, os.Chmod(name, 0o555))
	}
	t.Cleanup(func() { assert.NoError(t, os.Chmod(root, 0o755)) })

	var out, log bytes.Buffer
	start := func(dir string, attributes *syscall.SysProcAttr) (*exec.Cmd, error) {
		cmd := exec.CommandContext(t.Context(), "./embed", filepath.Base(model), question)
		cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.Stdout, cmd.Stderr = dir, []string{}, attributes, &out, &log
		return cmd, cmd.Start()
	}
	cmd, err := start("/", confine(root))
	if err != nil {
		t.Logf("this system allows no chroot (%v), so only the environment is empty and the model's folder read-only", err)
		cmd, err = start(root, nil)
	}
	require.NoError(t, err)
	require.NoError(t, cmd.Wait(), "%s", &log)
	assert.Equal(t, string(want), out.String())
	assert.Empty(t, log.String())
}
