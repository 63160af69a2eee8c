package testenv

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// VulkanPrefix returns the folder that has lavapipe, the validation layer, Vulkan's loader and headers, and glslc.
func VulkanPrefix(t testing.TB) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		missing(t, "needs lavapipe, which is set up for Linux only")
	}
	return locate(t, "JACQUARD_TEST_VULKAN", "a conda prefix with lavapipe and Vulkan's validation layer")
}

// Vulkan returns the path of a loader whose only device is lavapipe, under the validation layer. If the layer
// says anything before the test ends, the test fails. Child processes find the same loader as the system's.
// It sets variables, so the test cannot be parallel, and it is called before anything is opened.
func Vulkan(t testing.TB) string {
	t.Helper()
	prefix := VulkanPrefix(t)
	drivers, _ := filepath.Glob(filepath.Join(prefix, "share/vulkan/icd.d/lvp_icd*.json")) // the pattern is well formed
	layers := filepath.Join(prefix, "share/vulkan/explicit_layer.d")
	// The loader passes over a missing layer without a word.
	if _, err := os.Stat(filepath.Join(layers, "VkLayer_khronos_validation.json")); err != nil || len(drivers) == 0 {
		t.Fatalf("%s lacks lavapipe or the validation layer", prefix)
	}
	for name, value := range map[string]string{
		"LD_LIBRARY_PATH":       filepath.Join(prefix, "lib"),
		"VK_DRIVER_FILES":       drivers[0],
		"VK_LAYER_PATH":         layers,
		"VK_INSTANCE_LAYERS":    "VK_LAYER_KHRONOS_validation",
		"VK_LAYER_REPORT_FLAGS": "error,warn",
		"VK_LAYER_LOG_FILENAME": failOnMessages(t),
		// Without the second, a missing barrier between two dispatches goes unseen.
		"VK_LAYER_VALIDATE_SYNC":                     "1",
		"VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
	} {
		t.Setenv(name, value)
	}
	return filepath.Join(prefix, "lib", "libvulkan.so.1")
}

// failOnMessages returns the name of a pipe. A file would not do, since each new instance empties its log.
func failOnMessages(t testing.TB) string {
	t.Helper()
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	// The layer never closes its end, so the last message is marked.
	const end = "\x00"
	messages := make(chan string)
	go func() {
		text, _ := bufio.NewReader(out).ReadString(end[0]) // closing the pipe would end it too
		messages <- strings.TrimSuffix(text, end)
	}()
	t.Cleanup(func() {
		_, _ = in.WriteString(end)
		_ = in.Close()
		if text := <-messages; text != "" {
			t.Errorf("Vulkan's validation layer says:\n%.8000s", text)
		}
		_ = out.Close()
	})
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), in.Fd())
}
