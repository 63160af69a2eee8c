// A stand-in for Metal, as Apple's documentation describes it: devices, and the ways in.
#include <algorithm>

#include "commands.h"

namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; getline(in, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<std::string> archs() { return split(machine().setting("archs"), ' '); }

struct Architecture : Object {
  std::string arch;
  explicit Architecture(std::string arch) : Object("MTLArchitecture"), arch(std::move(arch)) {}
  Object* name() { return string(arch); }
  METHODS({"name", imp<&Architecture::name>})
};

struct Device : Object {
  size_t index;
  // Its name, and then its families.
  std::vector<std::string> facts;

  explicit Device(size_t index) : Object("MTLDevice"), index(index), facts(split(machine().setting(archs()[index]), ',')) {}

  Object* name() { return string(facts[0]); }
  Object* architecture() { return (new Architecture(archs()[index]))->autorelease(); }
  uint64_t registry_id() { return 0x100000400 + index; }
  uint64_t working_set() { return machine().total_bytes(); }
  NSUInteger allocated() { return machine().total_bytes() - machine().free_bytes(); }
  NSUInteger max_buffer() { return machine().total_bytes() / 4 * 3; }
  BOOL supports(long family) {
    constexpr long apple7 = 1007, metal4 = 5002;
    if (family == metal4 && macos() >= 26) family = apple7;
    return std::ranges::count(facts, std::to_string(family)) > 0;
  }

  Object* new_queue() { return machine().call_fails() ? nullptr : new Queue(this); }

  Object* new_buffer(NSUInteger length, NSUInteger options) {
    bool shared = options == 0;
    if (!expect(shared || options == 32, "a buffer is neither shared nor private") || !expect(length > 0 && length <= max_buffer(), "a buffer's length is out of range") ||
        !expect(length <= machine().free_bytes(), "a buffer exceeds the working set, so a Mac would swap"))
      return nullptr;
    void* address = machine().allocate(length, shared);
    return address ? new Buffer(address, length, shared) : nullptr;
  }

  Object* new_library(Object* source, Object* options, Object** problem) {
    auto* text = as<String>(source, "the source");
    auto* chosen = as<CompileOptions>(options, "the options");
    if (!text || !chosen) return nullptr;
    expect(chosen->safe && chosen->precise, "fast math is on");
    expect(chosen->language == (2 << 16 | 4), "the language is not that of macOS 12");
    if (machine().call_fails()) return *problem = error("program_source:1:1: error: injected"), nullptr;
    *problem = error("Compilation succeeded with warnings");
    return new Library(text->text);
  }

  Object* new_pipeline(Object* function, Object** problem) {
    auto* entry = as<Function>(function, "the function");
    if (!entry || machine().call_fails()) return *problem = error("Compiler encountered an internal error"), nullptr;
    return new Pipeline(entry->kernel);
  }

  IMP find(std::string_view selector) override {
    static const Methods methods = {
        {"name", imp<&Device::name>},
        {"registryID", imp<&Device::registry_id>},
        {"recommendedMaxWorkingSetSize", imp<&Device::working_set>},
        {"currentAllocatedSize", imp<&Device::allocated>},
        {"maxBufferLength", imp<&Device::max_buffer>},
        {"supportsFamily:", imp<&Device::supports>},
        {"newCommandQueue", imp<&Device::new_queue>},
        {"newBufferWithLength:options:", imp<&Device::new_buffer>},
        {"newLibraryWithSource:options:error:", imp<&Device::new_library>},
        {"newComputePipelineStateWithFunction:error:", imp<&Device::new_pipeline>},
    };
    return selector == "architecture" && macos() >= 14 ? imp<&Device::architecture> : among(methods, selector);
  }
};

struct StringClass : Lasting {
  StringClass() : Lasting("NSString") {}
  Object* from(const char* text) { return string(text); }
  METHODS({"stringWithUTF8String:", imp<&StringClass::from>})
};

struct CompileOptionsClass : Lasting {
  CompileOptionsClass() : Lasting("MTLCompileOptions") {}
  Object* make() { return new CompileOptions; }
  METHODS({"new", imp<&CompileOptionsClass::make>})
};

struct ProcessInfo : Lasting {
  ProcessInfo() : Lasting("NSProcessInfo") {}
  Object* version() { return string("Version " + std::to_string(macos()) + ".0 (stand-in)"); }
  METHODS({"operatingSystemVersionString", imp<&ProcessInfo::version>})
};

struct ProcessInfoClass : Lasting {
  ProcessInfo only;
  ProcessInfoClass() : Lasting("NSProcessInfo") {}
  Object* shared() { return &only; }
  METHODS({"processInfo", imp<&ProcessInfoClass::shared>})
};

}  // namespace

STANDIN_API Object* objc_getClass(const char* name) {
  std::lock_guard hold(lock);
  static Object* const classes[] = {new StringClass, new CompileOptionsClass, new ProcessInfoClass};
  auto found = std::ranges::find(classes, std::string_view(name), &Object::kind);
  return expect(found != std::end(classes), std::string("there is no class ") + name) ? *found : nullptr;
}

STANDIN_API Object* MTLCreateSystemDefaultDevice() {
  std::lock_guard hold(lock);
  return archs().empty() ? nullptr : new Device(archs().size() - 1);
}

STANDIN_API Object* MTLCopyAllDevices() {
  std::lock_guard hold(lock);
  auto* all = new Array;
  for (size_t i = 0; i < archs().size(); i++) all->items.push_back(new Device(i));
  all->held.insert(all->items.begin(), all->items.end());
  return all;
}
