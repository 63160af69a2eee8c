package vulkan

import (
	"encoding/binary"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/internal/drivertest"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func wordsOf(image []byte) (code []uint32) {
	for ; len(image) >= 4; image = image[4:] {
		code = append(code, binary.LittleEndian.Uint32(image))
	}
	return code
}

func TestSharedMemoryIsCountedFromTheImage(t *testing.T) {
	const source = `#version 460
struct Pair { uint a; float b[3]; };
shared uvec4 wide[2 * 50];
shared Pair pairs[7][3];
shared float lone;
layout(binding = 0) buffer B { float y[999]; };
void main() {
  float own[40];
  own[int(y[1])] = 1.0;
  y[0] = float(wide[int(y[0])].x) + pairs[int(y[1])][1].b[2] + lone + own[int(y[2])];
}`
	compile := exec.CommandContext(t.Context(), filepath.Join(testenv.VulkanPrefix(t), "bin", "glslc"), "-fshader-stage=compute", "-", "-o", "-")
	compile.Stdin = strings.NewReader(source)
	image, err := compile.Output()
	require.NoError(t, err)
	assert.EqualValues(t, 100*16+21*16+4, sharedBytes(wordsOf(image)))
}

func TestAKernelWithTooMuchSharedMemoryIsRefused(t *testing.T) {
	d := drivertest.Open(t, lavapipe(t)).(*device)
	require.EqualValues(t, 32<<10, d.adapter.limits.maxComputeSharedMemorySize)
	program, image := drivertest.Image(t, shader.SPIRV)
	d.adapter.limits.maxComputeSharedMemorySize = uint32(sharedBytes(wordsOf(image)))
	_, err := d.Load(program, image)
	require.NoError(t, err)
	d.adapter.limits.maxComputeSharedMemorySize = 4*uint32(program.Threads) - 1
	_, err = d.Load(program, image)
	assert.Regexp(t, `probe: it needs \d+ bytes of shared memory, but the device has 511; use another --device`, err)
}

func FuzzSharedBytes(f *testing.F) {
	f.Add([]byte("a header of 20 bytes\x3b\x00\x04\x00 and operands"))
	f.Fuzz(func(t *testing.T, image []byte) {
		code := wordsOf(image)
		if len(code) <= spirvHeaderWords {
			assert.Zero(t, sharedBytes(code))
		}
		sharedBytes(code)
	})
}
