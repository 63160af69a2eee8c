// Buffers and kernels.
#pragma once
#include <sstream>

#include "objc.h"

static long macos() { return machine().number("version"); }

struct Buffer : Object {
  char* address;
  size_t length;
  // This stand-in lets kernels use only private buffers, and the host only shared ones.
  bool shared;

  Buffer(void* address, size_t length, bool shared) : Object("MTLBuffer"), address(static_cast<char*>(address)), length(length), shared(shared) {}
  void dealloc() override { machine().release(address, shared); }
  void* contents() { return expect(shared, "a private buffer has no contents") ? address : nullptr; }
  METHODS({"contents", imp<&Buffer::contents>})
};

struct CompileOptions : Object {
  NSUInteger language = 0;
  bool safe = false, precise = false;

  CompileOptions() : Object("MTLCompileOptions") {}
  void set_language(NSUInteger version) { language = version; }
  void set_fast(bool fast) { safe = precise = !fast; }
  void set_mode(long mode) { safe = mode == 0; }
  void set_functions(long functions) { precise = functions == 1; }

  IMP find(std::string_view selector) override {
    static const Methods always = {{"setLanguageVersion:", imp<&CompileOptions::set_language>}, {"setFastMathEnabled:", imp<&CompileOptions::set_fast>}};
    static const Methods from_15 = {{"setMathMode:", imp<&CompileOptions::set_mode>}, {"setMathFloatingPointFunctions:", imp<&CompileOptions::set_functions>}};
    IMP method = among(always, selector);
    return method || macos() < 15 ? method : among(from_15, selector);
  }
};

struct Function : Object {
  const standin::Kernel* kernel;
  explicit Function(const standin::Kernel* kernel) : Object("MTLFunction"), kernel(kernel) {}
  METHODS()
};

struct Library : Object {
  std::string source;
  explicit Library(std::string source) : Object("MTLLibrary"), source(std::move(source)) {}

  // What runs was built of this library's very text, followed by the call of its entry point.
  Object* new_function(Object* name) {
    auto* text = as<String>(name, "a function's name");
    if (!text || source.find("kernel void " + text->text + "(") == std::string::npos) return nullptr;
    const standin::Kernel* kernel = machine().kernel(text->text);
    if (!kernel) return nullptr;
    std::ostringstream built;
    built << std::ifstream(machine().setting("cache") + "/" + kernel->source + ".cc").rdbuf();
    bool same = built.str().starts_with(source + "static void standin_enter(");
    return expect(same, "the source of " + kernel->name + " is not that of its folder") ? new Function(kernel) : nullptr;
  }
  METHODS({"newFunctionWithName:", imp<&Library::new_function>})
};

struct Pipeline : Object {
  const standin::Kernel* kernel;
  explicit Pipeline(const standin::Kernel* kernel) : Object("MTLComputePipelineState"), kernel(kernel) {}
  NSUInteger max_threads() { return 512; }
  METHODS({"maxTotalThreadsPerThreadgroup", imp<&Pipeline::max_threads>})
};
