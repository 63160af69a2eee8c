// The part of a stand-in driver that is the same for every API: its settings,
// its memory, its kernels, the faults that a test injects, and its complaints.
#pragma once
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "kernel.h"

// Marks a driver's entry point.
#define STANDIN_API extern "C" __attribute__((visibility("default")))

// A back end reports the devices of a library with this symbol as emulated. No real driver has it.
STANDIN_API __attribute__((used)) inline void jacquard_stand_in() {}

namespace standin {

struct Kernel {
  std::string name, source;
  unsigned threads, buffers, params;
  Module* module;
};

// The faults of control.go, in its order.
enum class Fault { error, out_of_memory, lost, crash, hang, ended, count };

// Each copy of a driver's library has one Machine, and calls it under one lock.
class __attribute__((visibility("default"))) Machine {
 public:
  // Reads the files beside the library in which the address of some static lies.
  explicit Machine(const void* in_library);

  // Returns a setting, which is empty or 0 if it is not set.
  std::string setting(const std::string& name) const;
  long number(const std::string& name) const { return atol(setting(name).c_str()); }

  // Records a misuse, which fails the test that made the library.
  void complain(const std::string& what) const;

  // Counts a call that can fail, and says whether it must.
  bool call_fails() { return due(Fault::error); }
  // Counts a wait, and says whether the device is lost in it. It may also crash or hang.
  bool wait_fails();
  // Says whether the system ends the work half way.
  bool wait_ends_early() { return due(Fault::ended); }

  // Returns memory full of NaN bits that ends at a guard page, or null. Host memory has no limit.
  void* allocate(size_t bytes, bool host);
  // Frees it, if it is an allocation of that side. Its addresses are never used again.
  bool release(void* address, bool host);
  bool holds(const void* address, size_t bytes, bool host) const;
  size_t allocations() const { return memory_.size(); }
  size_t total_bytes() const { return number("memory"); }
  size_t free_bytes() const { return total_bytes() - used_; }

  // Returns a kernel, which it builds if need be, or complains and returns null.
  const Kernel* kernel(const std::string& name);
  // Runs it now, on the buffers' addresses followed by the parameters. It complains of a fault, and returns false.
  bool run(const Kernel&, const void* arguments, std::array<unsigned, 3> groups);

 private:
  struct Allocation {
    size_t bytes;
    bool host;
  };
  using Memory = std::map<const char*, Allocation>;

  bool due(Fault);
  Memory::const_iterator find(const void* address) const;

  std::string folder_;
  std::map<std::string, std::string> settings_;
  std::map<std::string, Kernel> kernels_;
  Memory memory_;
  size_t used_ = 0, dispatches_ = 0;
  // Shared with the test: for each fault, the occasions so far and the one on which it strikes.
  int64_t (*control_)[2];
};

}  // namespace standin
