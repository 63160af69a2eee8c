package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// The two round activations alike, but last bits tip some of those roundings.
func TestSmolLM2RunsOnLavapipe(t *testing.T) {
	model := testenv.RealGGUF(t)
	t.Setenv("JACQUARD_VULKAN_LIBRARY", testenv.Vulkan(t))
	flags := []string{"-m", model, "-f", prose, "-c", "128"}
	want, got := perplexity(t, append(flags, "--device", "cpu")...), perplexity(t, append(flags, "--device", "vulkan")...)
	t.Logf("the CPU %.4f, lavapipe %.4f: %+.3f%%", want, got, 100*(got/want-1))
	assert.InEpsilon(t, want, got, 0.005)

	answer := command(t, "run", "-m", model, "--device", "vulkan", "--temp", "0", "-n", "3", "-c", "64", "--raw", "The capital of France is")
	assert.Contains(t, string(answer), "Paris")
}
