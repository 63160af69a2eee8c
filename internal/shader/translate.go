package shader

import (
	"embed"
	"fmt"
	"strings"
)

// Target is a form that kernels are built in. Beside these there are AMD's, named as LLVM names them.
type Target string

// The targets that serve a whole API.
const (
	SPIRV Target = "spirv"
	PTX   Target = "ptx"
	// Metal's image is its source text, which the driver compiles.
	Metal Target = "metal"
)

// Targets lists them all. An RDNA chip has one of its own only where the generic one would cost it something:
// gfx1030 the runtimes before ROCm 6.4, and gfx1100 and gfx1151 a third of their registers too.
func Targets() []Target {
	return []Target{SPIRV, PTX, Metal, "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1151", "gfx10-3-generic", "gfx11-generic", "gfx12-generic"}
}

//go:embed prelude
var preludes embed.FS

func prelude(name string) string {
	text, err := preludes.ReadFile("prelude/" + name)
	if err != nil {
		panic(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// preludesOf lists the files with a target's built-ins. Beside each is one with those of the matrix unit.
func preludesOf(target Target) []string {
	switch target {
	case SPIRV:
		return []string{"vulkan.glsl"}
	case PTX:
		return []string{"cuda.h", "compute.h"}
	case Metal:
		return []string{"metal.h"}
	}
	return []string{"hip.h", "compute.h"}
}

// Source is the text that a target's compiler is given: GLSL, CUDA, Metal or HIP.
func (p *Program) Source(target Target) string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	files := preludesOf(target)
	for _, name := range files {
		b.WriteString(prelude(name))
	}
	for i := 0; p.Unit && i < len(files); i++ {
		b.WriteString(prelude("unit_" + files[i]))
	}
	line("#define THREADS %du", p.Threads)
	if p.Variant != "" {
		line("#define VARIANT_%s 1", p.Variant)
		b.WriteString(traits(p.Variant))
	}
	switch target {
	case SPIRV:
		p.glsl(line)
	case Metal:
		p.metal(line)
	default:
		p.compute(line)
	}
	return strings.Replace(b.String(), formatLine, decoders(p.Variant), 1)
}

type printer func(format string, args ...any)

func (p *Program) glsl(line printer) {
	line("layout(local_size_x = %d) in;", p.Threads)
	// GLSL shows a thread what another has written only in a buffer that is coherent.
	written := ""
	if strings.Contains(p.body, "sync_outputs") {
		written = "coherent "
	}
	for i, b := range p.Buffers {
		access := "readonly "
		if b.Writable {
			access = written
		}
		line("layout(std430, binding = %d) %sbuffer Buffer%d { %s %s[]; };", i, access, i, b.Type, b.Name)
	}
	if len(p.Params) > 0 {
		line("layout(push_constant) uniform Params { %s};", p.paramFields())
	}
	line("#define SHARED(array) shared array;\n%svoid main() { run(); }", p.body)
}

func (p *Program) paramFields() (fields string) {
	for _, v := range p.Params {
		fields += v.Type + " " + v.Name + "; "
	}
	return fields
}

func (b Buffer) pointer(space string) string {
	if !b.Writable {
		space += "const "
	}
	return space + b.Type + "* " + b.Name
}

// In the languages that are C++, a kernel's buffers are arguments. So the body
// becomes a struct's methods, and sees them as its members.
func (p *Program) asStruct(line printer, deviceSpace, sharedSpace string) {
	line("#define SHARED(array)\nstruct Kernel_%s {\nKERNEL_MEMBERS\n%s", p.Name, p.paramFields())
	for _, b := range p.Buffers {
		line("%s;", b.pointer(deviceSpace))
	}
	for _, s := range p.shared {
		line("%s%s* %s;", sharedSpace, s.Type, s.Name)
	}
	line("%s};", p.body)
}

// enter fills the struct in from the entry point's arguments, and runs it.
func (p *Program) enter(line printer, sharedSpace, buffers, params string) {
	line("Kernel_%s self_;\nKERNEL_BEGIN(self_)", p.Name)
	aligned := ""
	if p.Unit { // its tiles are loaded 16 bytes at a time
		aligned = " __attribute__((aligned(16)))"
	}
	for _, s := range p.shared {
		declaration := fmt.Sprintf("%s %s %s[%s]%s; self_.%[3]s = %[3]s;", sharedSpace, s.Type, s.Name, s.size, aligned)
		if s.condition != "" {
			declaration = s.condition + declaration + "\n#endif"
		}
		line("%s", declaration)
	}
	for _, b := range p.Buffers {
		line("self_.%s = %s%[1]s;", b.Name, buffers)
	}
	for _, v := range p.Params {
		line("self_.%s = %s%[1]s;", v.Name, params)
	}
	line("self_.run();\n}")
}

func (p *Program) compute(line printer) {
	line("struct Arguments_%s {", p.Name)
	for _, b := range p.Buffers {
		line("%s;", b.pointer(""))
	}
	line("%s};", p.paramFields())
	p.asStruct(line, "", "")
	line("ENTRY(%s)(Arguments_%[1]s arguments_) {", p.Name)
	p.enter(line, "__shared__", "arguments_.", "arguments_.")
}

func (p *Program) metal(line printer) {
	p.asStruct(line, "device ", "threadgroup ")
	if len(p.Params) > 0 {
		line("struct Params_%s { %s};", p.Name, p.paramFields())
	}
	// Unless told the group's size, the compiler may take so many registers that it does not fit.
	line("[[max_total_threads_per_threadgroup(THREADS)]]\nkernel void %s(", p.Name)
	for i, b := range p.Buffers {
		line("%s [[buffer(%d)]],", b.pointer("device "), i)
	}
	if len(p.Params) > 0 {
		line("constant Params_%s& params_ [[buffer(%d)]],", p.Name, len(p.Buffers))
	}
	line("KERNEL_POSITIONS) {")
	p.enter(line, "SHARED_ARRAY", "", "params_.")
}
