// A thread runs until it must wait. At a shuffle the next lane of its subgroup takes over,
// and at a barrier the next subgroup, so that each gets as far ahead of the others as it
// could on hardware, and a missing barrier shows.
#include "fibers.h"

#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

// Saves the registers that a callee must keep, and resumes another stack. swapcontext
// would also ask the system for the signal mask, which takes many times as long.
extern "C" void standin_switch(void** save, void* resume);
// A new fiber's first instruction. It calls r12 with rbx.
extern "C" void standin_begin();
asm(R"(
  .pushsection .text
  .hidden standin_switch, standin_begin
  .globl standin_switch, standin_begin
standin_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
standin_begin:
  mov %rbx, %rdi
  call *%r12
  .popsection
)");

namespace standin {
namespace {

constexpr unsigned max_threads = 512;
constexpr size_t page = 4096, stack_bytes = 32 * page;

struct Group;

struct Fiber : Thread {
  void* stack;
  Group* owner;
  bool first_lane, last_lane;
};

// Group is the fibers of a work group, in the order in which they run. It serves one dispatch after another.
struct Group {
  Fiber fibers[max_threads];
  unsigned offers[2][max_threads], position[3];
  char* stacks;
  const Dispatch* dispatch;
  Fiber* end;
  Meeting of_subgroup, of_group;
  void* caller;
  sigjmp_buf escape;
  const char* fault;

  Group() {
    stacks = static_cast<char*>(mmap(nullptr, max_threads * stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    if (stacks == MAP_FAILED) abort();
    for (unsigned i = 0; i < max_threads; i++) mprotect(stacks + i * stack_bytes, page, PROT_NONE);
  }

  [[noreturn]] void fail(const char* reason) {
    fault = reason;
    siglongjmp(escape, 1);
  }
};

// The model makes it safe to read in a signal handler.
__attribute__((tls_model("initial-exec"))) thread_local Group* running;

void meet(Thread* thread, Meeting meeting) {
  Fiber *fiber = static_cast<Fiber*>(thread), *next = fiber + 1;
  Group* group = fiber->owner;
  if (fiber->first_lane) group->of_subgroup = meeting;
  if (meeting != group->of_subgroup) group->fail("only some lanes of a subgroup reached a shuffle or a barrier");
  if (fiber->last_lane) {
    Fiber* first = next - group->dispatch->wave;
    if (meeting == Meeting::shuffle) return standin_switch(&fiber->stack, first->stack);
    if (first == group->fibers) group->of_group = meeting;
    if (meeting != group->of_group) group->fail("only some subgroups reached a barrier");
    if (next == group->end) return standin_switch(&fiber->stack, meeting == Meeting::exit ? group->caller : group->fibers[0].stack);
  }
  standin_switch(&fiber->stack, next->stack);
}

void live(Fiber* fiber) {
  for (const Dispatch& dispatch = *fiber->owner->dispatch;;) {
    dispatch.module->run(fiber, dispatch.arguments);
    meet(fiber, Meeting::exit);
  }
}

void start_fibers(Group& group, const Dispatch& dispatch) {
  group.dispatch = &dispatch;
  group.end = group.fibers + dispatch.threads;
  for (unsigned i = 0; i < dispatch.threads; i++) {
    Fiber& fiber = group.fibers[i];
    unsigned lane = i % dispatch.wave;
    // The stacks' tops are staggered, or they would all fall in the same sets of the cache.
    void** top = reinterpret_cast<void**>(group.stacks + (i + 1) * stack_bytes - i * 320 % page);
    top[-1] = reinterpret_cast<void*>(standin_begin);
    top[-3] = &fiber;
    top[-4] = reinterpret_cast<void*>(live);
    fiber = {{0, 0, group.position, {group.offers[0] + i - lane, group.offers[1] + i - lane}, 0, meet},
             top - 7, &group, lane == 0, lane == dispatch.wave - 1};
  }
}

void run_groups(Group& group, const Dispatch& dispatch) {
  auto [across, down, deep] = dispatch.groups;
  size_t count = size_t(across) * down * deep;
  for (size_t i = 0; i < count; i++) {
    size_t at = dispatch.backward ? count - 1 - i : i;
    group.position[0] = at % across, group.position[1] = at / across % down, group.position[2] = at / across / down;
    bool backward = dispatch.backward != (dispatch.alternate && i % 2);
    for (unsigned j = 0; j < dispatch.threads; j++) {
      group.fibers[j].index = backward ? dispatch.threads - 1 - j : j;
      group.fibers[j].lane = group.fibers[j].index & (dispatch.wave - 1);
    }
    memset(dispatch.module->shared_begin, 0xff, dispatch.module->shared_end - dispatch.module->shared_begin);
    standin_switch(&group.caller, group.fibers[0].stack);
  }
}

// A kernel's fault ends its dispatch, as on hardware. Any other signal is Go's.
struct sigaction go_handlers[NSIG];

void on_signal(int number, siginfo_t* info, void* context) {
  if (!running) return go_handlers[number].sa_sigaction(number, info, context);
  running->fail(number == SIGSEGV  ? "it reached outside its memory"
                : number == SIGFPE ? "it divided an integer by zero"
                                   : "it gave a shift or a built-in an operand that is out of range");
}

void catch_signals() {
  struct sigaction action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);
  for (int number : {SIGSEGV, SIGFPE, SIGILL}) sigaction(number, &action, &go_handlers[number]);
}

std::once_flag signals_caught;
std::mutex idle_lock;
std::vector<std::unique_ptr<Group>> idle;

std::unique_ptr<Group> take_group() {
  std::lock_guard lock(idle_lock);
  if (idle.empty()) return std::make_unique<Group>();
  auto group = std::move(idle.back());
  idle.pop_back();
  return group;
}

}  // namespace

std::string run(const Dispatch& dispatch) {
  std::call_once(signals_caught, catch_signals);
  std::atomic_ref busy(dispatch.module->busy);
  while (busy.exchange(1)) sched_yield();
  auto group = take_group();
  start_fibers(*group, dispatch);
  std::string fault;
  if (sigsetjmp(group->escape, 1) == 0) {
    running = group.get();
    run_groups(*group, dispatch);
  } else {
    auto [x, y, z] = group->position;
    fault = "in group " + std::to_string(x) + "," + std::to_string(y) + "," + std::to_string(z) + " " + group->fault;
  }
  running = nullptr;
  busy = 0;
  std::lock_guard lock(idle_lock);
  idle.push_back(std::move(group));
  return fault;
}

}  // namespace standin
