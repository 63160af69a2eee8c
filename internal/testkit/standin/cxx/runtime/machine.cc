#include "machine.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "fibers.h"

namespace standin {
namespace {

// An allocation starts where its widest element may, so less than that lies between its end and the guard.
constexpr size_t page = 4096, alignment = 16, guard_bytes = 1 << 20;
constexpr char poison = char(0xff);

size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

// Runs a shell command, and returns what it printed.
std::string execute(const std::string& command) {
  std::string output;
  if (FILE* pipe = popen(("exec 2>&1; " + command).c_str(), "re")) {
    for (int c; (c = fgetc(pipe)) != EOF;) output += char(c);
    pclose(pipe);
  }
  return output;
}

}  // namespace

Machine::Machine(const void* in_library) {
  Dl_info library;
  dladdr(in_library, &library);
  folder_ = library.dli_fname;
  folder_.erase(folder_.rfind('/') + 1);

  std::ifstream settings(folder_ + "settings"), kernels(folder_ + "programs");
  for (std::string name, value; getline(settings, name, '=') && getline(settings, value);) settings_[name] = value;
  for (Kernel k{}; kernels >> k.name >> k.threads >> k.buffers >> k.params >> k.source;) kernels_[k.name] = k;

  int file = open((folder_ + "control").c_str(), O_RDWR | O_CLOEXEC);
  control_ = static_cast<decltype(control_)>(mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  if (control_ == MAP_FAILED) abort();
  close(file);
}

std::string Machine::setting(const std::string& name) const {
  auto found = settings_.find(name);
  return found == settings_.end() ? "" : found->second;
}

void Machine::complain(const std::string& what) const {
  std::ofstream(folder_ + "complaints", std::ios::app) << what << '\0';
}

bool Machine::due(Fault fault) {
  auto& [occasions, strikes_at] = control_[int(fault)];
  return ++occasions == strikes_at;
}

bool Machine::wait_fails() {
  if (due(Fault::crash)) abort();
  if (due(Fault::hang))
    for (;;) pause();
  return due(Fault::lost);
}

void* Machine::allocate(size_t bytes, bool host) {
  if (due(Fault::out_of_memory) || (!host && bytes > free_bytes())) return nullptr;
  size_t mapped = round_up(bytes, page), padded = round_up(bytes, alignment);
  char* base = static_cast<char*>(mmap(nullptr, mapped + guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (base == MAP_FAILED || mprotect(base, mapped, PROT_READ | PROT_WRITE) != 0) return nullptr;
  memset(base, poison, mapped);
  used_ += host ? 0 : bytes;
  memory_[base + mapped - padded] = {bytes, host};
  return base + mapped - padded;
}

bool Machine::release(void* address, bool host) {
  auto found = memory_.find(static_cast<char*>(address));
  if (found == memory_.end() || found->second.host != host) return false;
  size_t bytes = found->second.bytes;
  void* base = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) / page * page);
  mmap(base, round_up(bytes, page), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  used_ -= host ? 0 : bytes;
  memory_.erase(found);
  return true;
}

Machine::Memory::const_iterator Machine::find(const void* address) const {
  auto found = memory_.upper_bound(static_cast<const char*>(address));
  if (found == memory_.begin()) return memory_.end();
  --found;
  return address < found->first + found->second.bytes ? found : memory_.end();
}

bool Machine::holds(const void* address, size_t bytes, bool host) const {
  auto found = find(address);
  return found != memory_.end() && found->second.host == host &&
         bytes <= size_t(found->first + found->second.bytes - static_cast<const char*>(address));
}

const Kernel* Machine::kernel(const std::string& name) {
  auto found = kernels_.find(name);
  if (found == kernels_.end()) {
    complain("no folder of sources has a kernel named " + name);
    return nullptr;
  }
  Kernel& kernel = found->second;
  if (kernel.module) return &kernel;
  std::string path = setting("cache") + "/" + kernel.source + ".so", log;
  if (access(path.c_str(), F_OK) != 0) log = execute("set -- " + kernel.source + "; " + setting("build"));
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    complain("building " + name + ": " + log + dlerror());
    return nullptr;
  }
  kernel.module = static_cast<Module*>(dlsym(library, "standin_module"));
  return &kernel;
}

bool Machine::run(const Kernel& kernel, const void* arguments, std::array<unsigned, 3> groups) {
  auto fault = [&](const std::string& what) {
    complain(kernel.name + ": " + what);
    return false;
  };
  std::vector<Memory::const_iterator> buffers;
  for (unsigned i = 0; i < kernel.buffers; i++) {
    buffers.push_back(find(static_cast<void* const*>(arguments)[i]));
    if (buffers[i] == memory_.end() || buffers[i]->second.host) return fault("buffer " + std::to_string(i) + " is not in live device memory");
  }

  std::string order = setting("order");
  bool alternate = order.empty(), backward = alternate ? dispatches_++ % 2 : order == "backward";
  std::string what = standin::run({kernel.module, arguments, groups, kernel.threads, unsigned(number("wave")), backward, alternate});
  if (!what.empty()) return fault(what);

  for (auto buffer : buffers) {
    auto [start, allocation] = *buffer;
    if (std::any_of(start + allocation.bytes, start + round_up(allocation.bytes, alignment), [](char c) { return c != poison; }))
      return fault("it wrote just past the end of an allocation");
  }
  return true;
}

}  // namespace standin
