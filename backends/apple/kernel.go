package apple

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/internal/shader"
)

const (
	// The language of macOS 12. Unset, it would depend on how the program was linked.
	languageVersion = 2<<16 | 4
	mathModeSafe    = 0
	preciseMath     = 1
	// A kernel's parameters take one of these places too.
	maxBuffers = 31
)

// kernel is an MTLComputePipelineState, which the device owns.
type kernel struct{ pipeline, threads uintptr }

// Load compiles source text. macOS keeps what it has compiled between runs.
func (d *device) Load(program shader.Interface, source []byte) (driver.Kernel, error) {
	defer d.pool()()
	problem := object{system: d.system}
	fail := func(otherwise string) (driver.Kernel, error) {
		return nil, fmt.Errorf("loading the kernel %s: %s", program.Name, cmp.Or(problem.text("localizedDescription"), otherwise))
	}
	buffers := len(program.Buffers) + min(len(program.Params), 1)
	if buffers > maxBuffers {
		return fail(fmt.Sprintf("it has %d buffers, but Metal allows %d", buffers, maxBuffers))
	}

	library := d.gpu.get("newLibraryWithSource:options:error:", d.string(string(source)).id, d.exactOptions().id, uintptr(unsafe.Pointer(&problem.id)))
	if library.id == 0 {
		return fail("it does not compile")
	}
	defer library.release()
	problem.id = 0 // beside a library, it holds only warnings
	function := library.get("newFunctionWithName:", d.string(program.Name).id)
	if function.id == 0 {
		return fail("its source has no such function")
	}
	defer function.release()
	pipeline := d.gpu.get("newComputePipelineStateWithFunction:error:", function.id, uintptr(unsafe.Pointer(&problem.id)))
	if pipeline.id == 0 {
		return fail("Metal gave no pipeline")
	}
	d.pipelines = append(d.pipelines, pipeline)
	// Past this limit, which falls as a kernel needs more registers, a dispatch does nothing and says nothing.
	most := int(pipeline.send("maxTotalThreadsPerThreadgroup"))
	if program.Threads > most {
		return fail(fmt.Sprintf("it has %d threads, but the device allows it %d", program.Threads, most))
	}
	return &kernel{pipeline.id, uintptr(program.Threads)}, nil
}

// exactOptions turn off the fast arithmetic that is Metal's default, which reorders sums and assumes no infinities.
func (s *system) exactOptions() object {
	options := s.class("MTLCompileOptions").get("new").get("autorelease")
	options.send("setLanguageVersion:", languageVersion)
	if options.knows("setMathMode:") {
		options.send("setMathMode:", mathModeSafe)
		options.send("setMathFloatingPointFunctions:", preciseMath)
	} else {
		options.send("setFastMathEnabled:", 0)
	}
	return options
}
