// What passes between the runtime and a kernel that is built for the host.
// It includes nothing, because it is compiled again for every kernel.
#pragma once

namespace standin {

enum class Meeting { shuffle, barrier, exit };

// Thread is one GPU thread.
struct Thread {
  unsigned index, lane;
  const unsigned* group;  // x, y and z
  // The words that its subgroup's lanes offer. There are two rows, used in turn,
  // since one lane may reach the next shuffle before another has read this one.
  unsigned* offers[2];
  unsigned turn;
  // Returns once all of the subgroup, or at a barrier all of the group, have called it.
  void (*meet)(Thread*, Meeting);
};

// Module is what a kernel's library exports, as standin_module.
struct Module {
  void (*run)(Thread*, const void* arguments);
  unsigned long argument_bytes;
  char *shared_begin, *shared_end;
  int busy;  // its statics serve one dispatch at a time
};

}  // namespace standin
