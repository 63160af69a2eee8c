package tests

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// The checks themselves are in testdata/openai.
func TestOpenAIsClientsWorkWithTheRealModel(t *testing.T) {
	flags := []string{"-m", testenv.RealGGUF(t), "--alias", "smol", "-c", "1024", "-np", "2", "--prefill", "exact"}
	plain := startServer(t, flags...).URL
	// SmolLM2's own template has no tools.
	tools := startServer(t, append(flags, "--override-kv", "tokenizer.chat_template=str:"+testmodel.QwenTemplate)...).URL
	check := func(t *testing.T, program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = "testdata/openai", append(cmd.Environ(), "no_proxy=127.0.0.1")
		printed, err := cmd.CombinedOutput()
		assert.NoError(t, err, "%s", printed)
	}
	t.Run("python", func(t *testing.T) { check(t, testenv.Python(t), "client.py", plain, tools, serverKey) })
	t.Run("go", func(t *testing.T) {
		testenv.Network(t) // for the client's module
		check(t, "go", "test", "-count=1", "-url", plain, "-tools-url", tools, "-key", serverKey)
	})
}
