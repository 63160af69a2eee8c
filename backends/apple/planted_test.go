//go:build linux

package apple

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/gpu/kernels"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/drivertest"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

func probeProgram(t *testing.T) *shader.Program {
	t.Helper()
	programs, err := shader.Parse("probe", os.DirFS("../internal/drivertest/kernels"), kernels.Files)
	require.NoError(t, err)
	return &programs[0]
}

func TestStandInCatchesMistakesInKernels(t *testing.T) {
	for _, wave := range []int{32, 64} {
		t.Run(strconv.Itoa(wave), func(t *testing.T) {
			drivertest.PlantInKernels(t, wave, func(t *testing.T, options standin.Options) (driver.Driver, string) {
				library := standin.Metal(t, wave, options)
				return metal(library), library
			})
		})
	}
}

// without returns a recording of some commands that leaves out one kind of message.
func (b *bench) without(t *testing.T, selector string, commands ...driver.Command) *recording {
	t.Helper()
	r := b.record(t, commands...).(*recording)
	for i := range r.passes {
		r.passes[i].messages = slices.DeleteFunc(r.passes[i].messages, func(m message) bool { return m.args[1] == b.selector(selector) })
	}
	return r
}

func TestStandInCatchesMistakesInMessages(t *testing.T) {
	for says, mistake := range map[string]func(*testing.T, *bench){
		"on a thread with no autorelease pool": func(_ *testing.T, b *bench) {
			done := make(chan uintptr)
			go func() { done <- b.gpu.send("maxBufferLength") }()
			<-done
		},
		"a pool was drained out of turn": func(_ *testing.T, b *bench) {
			outer, inner := b.pool(), b.pool()
			outer()
			inner()
			outer()
		},
		"UTF8String was sent to a freed object": func(_ *testing.T, b *bench) {
			drain := b.pool()
			name := b.gpu.get("name")
			drain()
			name.send("UTF8String")
		},
		"a NSString was released once too often": func(_ *testing.T, b *bench) { b.gpu.get("name").send("release") },
		"fast math is on": func(_ *testing.T, b *bench) {
			options := b.exactOptions()
			options.send("setMathFloatingPointFunctions:", 0)
			var problem uintptr
			b.gpu.get("newLibraryWithSource:options:error:", b.string("").id, options.id, uintptr(unsafe.Pointer(&problem))).send("release")
		},
		"the source of probe is not that of its folder": func(t *testing.T, b *bench) {
			program := probeProgram(t)
			_, err := b.Load(program.Interface, []byte(strings.Replace(program.Source(shader.Metal), "[[buffer(1)]]", "[[buffer(2)]]", 1)))
			assert.Error(t, err)
		},
		"the group is not of its size": func(t *testing.T, b *bench) {
			r := b.record(t, b.Commands[1]).(*recording)
			dispatch := &r.passes[0].messages[3]
			dispatch.args = slices.Delete(dispatch.args, 2, 6) // as if sizes went in registers
			assert.NoError(t, r.Run())
		},
		"its parameters are not bound": func(t *testing.T, b *bench) {
			assert.NoError(t, b.without(t, "setBytes:length:atIndex:", b.Commands[1]).Run())
		},
		"an encoder is still open": func(t *testing.T, b *bench) {
			r := b.record(t, b.Commands...).(*recording)
			r.end = r.message("respondsToSelector:", b.selector("endEncoding"))
			assert.Error(t, r.Run())
		},
		"a command buffer was never waited for": func(t *testing.T, b *bench) {
			r := b.record(t, b.Commands...).(*recording)
			r.wait = r.status
			assert.Error(t, r.Run())
			assert.Zero(t, standin.Occasions(t, b.library, standin.Lost), "nothing runs before the wait")
		},
	} {
		t.Run(says, func(t *testing.T) {
			b := newBench(t, standin.Options{})
			drain := b.pool()
			mistake(t, b)
			drain()
			assert.Contains(t, strings.Join(standin.Complaints(t, b.library), "\n"), says)
		})
	}
}

func TestStandInShowsAMissingBarrierAndUnwrittenMemory(t *testing.T) {
	b := newBench(t, standin.Options{})
	first, download := b.Commands[1], b.Commands[3]
	staging, results, err := b.AllocateHost(download.Buffers[1].Bytes)
	require.NoError(t, err)
	defer staging.Free()
	download = driver.Copy(download.Buffers[0], driver.Buffer{Memory: staging, Bytes: len(results)})
	after := func(r driver.Recording) []byte {
		clear(results)
		require.NoError(t, r.Run())
		return slices.Clone(results)
	}
	assert.Equal(t, bytes.Repeat([]byte{0xff}, len(results)), after(b.record(t, download)), "new memory is NaN bits")

	second := first
	second.Params = []uint32{first.Params[0], first.Params[1], 0}
	assert.Equal(t, after(b.record(t, second, download)), after(b.record(t, first, second, download)))
	assert.NotEqual(t, after(b.record(t, second, download)), after(b.without(t, "memoryBarrierWithScope:", first, second, download)))
}

// recorder keeps what would have failed a test.
type recorder struct {
	testing.TB
	text string
}

func (r *recorder) Errorf(format string, args ...any) { r.text += fmt.Sprintf(format, args...) }

func TestALeakFailsTheTest(t *testing.T) {
	heard := &recorder{}
	t.Run("planted", func(t *testing.T) {
		heard.TB = t
		_, err := drivertest.Open(t, metal(standin.Metal(heard, 32, standin.Options{}))).Allocate(4)
		require.NoError(t, err)
	})
	if heard.Skipped() {
		t.Skip("needs the stand-in")
	}
	assert.Contains(t, heard.text, "1 MTLBuffer")
}

func TestStandInAbortsOnASelectorThatItsSystemLacks(t *testing.T) {
	if library := flag.Arg(0); library != "" {
		d := drivertest.Open(t, metal(library)).(*device)
		defer d.pool()()
		d.gpu.send("architecture")
		return
	}
	library := standin.Metal(t, 32, standin.Options{Version: 13})
	output, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", library).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "-[MTLDevice architecture]: unrecognized selector")
}
