// What an API's built-ins are made of. STANDIN_WAVE is the size of a subgroup.
#pragma once
#include "kernel.h"

// Declares an array in shared memory, which is filled with NaN bits before each group.
#define STANDIN_SHARED __attribute__((used, section("standin_shared"))) static

// Exports the kernel. `enter` runs one thread, given a const Arguments&: the buffers'
// addresses and then the parameters.
#define STANDIN_EXPORT(Arguments, enter)                                    \
  extern "C" {                                                              \
  __attribute__((visibility("default"))) standin::Module standin_module = { \
      [](standin::Thread* thread, const void* arguments) {                  \
        standin::self = thread;                                             \
        enter(*static_cast<const Arguments*>(arguments));                   \
      },                                                                    \
      sizeof(Arguments), __start_standin_shared, __stop_standin_shared};    \
  }

extern "C" __attribute__((visibility("hidden"))) char __start_standin_shared[], __stop_standin_shared[];

namespace standin {

STANDIN_SHARED char never_empty;

static Thread* self;

static inline void meet(Meeting meeting) {
  Thread* thread = self;
  thread->meet(thread, meeting);
  self = thread;
}

static inline void barrier() { meet(Meeting::barrier); }

// Offers a word to the subgroup, and returns every lane's. They last until the next call.
static inline const unsigned* gather(unsigned word) {
  unsigned* offers = self->offers[self->turn ^= 1];
  offers[self->lane] = word;
  meet(Meeting::shuffle);
  return offers;
}

// Adds the products of four pairs of signed bytes.
static inline int dot_bytes(int a, int b, int sum) {
  auto product = [&](int shift) { return (signed char)(a >> shift) * (signed char)(b >> shift); };
  return int(unsigned(sum) + unsigned(product(0) + product(8) + product(16) + product(24)));
}

}  // namespace standin
