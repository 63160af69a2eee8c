package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// The two round activations alike, but last bits tip some of those roundings.
func TestSmolLM2HasTheCPUsPerplexityOnLavapipe(t *testing.T) {
	testenv.Slow(t)
	model := testenv.RealGGUF(t)
	t.Setenv("JACQUARD_VULKAN_LIBRARY", testenv.Vulkan(t))
	flags := []string{"-m", model, "-f", prose, "-c", "128"}
	want, got := perplexity(t, append(flags, "--device", "cpu")...), perplexity(t, append(flags, "--device", "vulkan")...)
	t.Logf("the CPU %.4f, lavapipe %.4f: %+.3f%%", want, got, 100*(got/want-1))
	assert.InEpsilon(t, want, got, 0.005)
}

func TestSmolLM2RunsOnLavapipe(t *testing.T) {
	t.Setenv("JACQUARD_VULKAN_LIBRARY", testenv.Vulkan(t))
	answer := command(t, "run", "-m", testenv.RealGGUF(t), "--device", "vulkan", "--temp", "0", "-n", "3", "-c", "64", "--raw", "The capital of France is")
	assert.Contains(t, string(answer), "Paris")
}

func TestSmolLM2RunsOnLavapipesCooperativeMatrices(t *testing.T) {
	testenv.Slow(t)
	model := testenv.RealGGUF(t)
	t.Setenv("JACQUARD_VULKAN_LIBRARY", testenv.Vulkan(t))
	flags := []string{"-m", model, "-f", prose, "-c", "128"}
	want := perplexity(t, append(flags, "--device", "cpu")...)
	got := decode[struct {
		Perplexity float64
		Calls      map[string]int `json:"kernel_calls"`
	}](t, command(t, append([]string{"perplexity", "--json", "--device", "vulkan", "--enable", "half_product,flash_attention"}, flags...)...))
	t.Logf("the CPU %.4f, lavapipe %.4f: %+.3f%%, with %v", want, got.Perplexity, 100*(got.Perplexity/want-1), got.Calls)
	assert.InEpsilon(t, want, got.Perplexity, 0.005)
	assert.Positive(t, got.Calls["half_product"])
	assert.Positive(t, got.Calls["flash_attention"])
}
