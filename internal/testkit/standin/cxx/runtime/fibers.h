// Runs a kernel on the calling thread, with one fiber for each GPU thread.
#pragma once
#include <array>
#include <string>

#include "kernel.h"

namespace standin {

struct Dispatch {
  Module* module;
  const void* arguments;
  std::array<unsigned, 3> groups;
  unsigned threads, wave;
  // Whether the groups, and the threads of the first, go from last to first.
  bool backward;
  // Whether the threads' order turns round from one group to the next.
  bool alternate;
};

// Returns what went wrong, or nothing.
std::string run(const Dispatch&);

}  // namespace standin
