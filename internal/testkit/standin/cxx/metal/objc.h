// A strict Objective-C runtime: classes are C++ classes, and a message jumps to a
// function with the method's true signature, so the compiler judges how it was called.
#pragma once
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "machine.h"

using NSUInteger = unsigned long;
using SEL = const char*;
using IMP = void (*)();
using Methods = std::map<std::string, IMP, std::less<>>;

// Only the low byte of a BOOL's register is defined.
struct BOOL {
  NSUInteger bits;
  BOOL(bool value) : bits(0xbad00 | value) {}
};

static std::mutex lock;

static standin::Machine& machine() {
  static auto* made = new standin::Machine(&lock);
  return *made;
}

// Complains unless something holds, and returns whether it does.
static bool expect(bool holds, const std::string& otherwise) {
  if (!holds) machine().complain(otherwise);
  return holds;
}

// Adapts a member function to the arguments of a message.
template <auto method>
struct Thunk;
template <class T, class R, class... A, R (T::*method)(A...)>
struct Thunk<method> {
  static R call(T* self, SEL, A... arguments) {
    std::lock_guard hold(lock);
    return (self->*method)(arguments...);
  }
};
template <auto method>
const IMP imp = reinterpret_cast<IMP>(Thunk<method>::call);

struct Object;
// Each thread's pools, innermost last.
static thread_local std::vector<std::vector<Object*>> pools;
// How many objects of each class are alive.
static auto& census = *new std::map<std::string, int>;

// An object is never deleted, so that a message to a dead one can be told.
struct Object {
  const char* kind;
  int references = 1;
  std::set<Object*> held;

  explicit Object(const char* kind) : kind(kind) { census[kind]++; }
  virtual IMP find(std::string_view selector) = 0;
  virtual void dealloc() {}

  Object* retain() {
    references++;
    return this;
  }
  void release() {
    if (!expect(references > 0, std::string("a ") + kind + " was released once too often") || --references > 0) return;
    dealloc();
    for (Object* other : std::exchange(held, {})) other->release();
    census[kind]--;
  }
  Object* autorelease() {
    pools.back().push_back(this);
    return this;
  }
  // Keeps another alive for as long as this is.
  void hold(Object* other) {
    if (held.insert(other).second) other->retain();
  }
  BOOL responds(SEL selector) { return find(selector) != nullptr; }

  // Looks in a class's own methods, and then in NSObject's.
  static IMP among(const Methods& own, std::string_view selector) {
    static const Methods common = {{"retain", imp<&Object::retain>},
                                   {"release", imp<&Object::release>},
                                   {"autorelease", imp<&Object::autorelease>},
                                   {"respondsToSelector:", imp<&Object::responds>}};
    for (const Methods* methods : {&own, &common})
      if (auto found = methods->find(selector); found != methods->end()) return found->second;
    return nullptr;
  }
};

// Gives a class its selectors.
#define METHODS(...)                                \
  IMP find(std::string_view selector) override {    \
    static const Methods methods = {__VA_ARGS__};   \
    return among(methods, selector);                \
  }

// Returns an argument as its class, or complains and returns null.
template <class T>
T* as(Object* object, const std::string& what) {
  T* typed = dynamic_cast<T*>(object);
  return expect(typed && typed->references > 0, what + " is nil, freed or of another class") ? typed : nullptr;
}

struct String : Object {
  std::string text;
  explicit String(std::string text) : Object("NSString"), text(std::move(text)) {}
  void dealloc() override { text.assign(text.size(), '?'); }
  const char* utf8() { return text.c_str(); }
  METHODS({"UTF8String", imp<&String::utf8>})
};

static Object* string(std::string text) { return (new String(std::move(text)))->autorelease(); }

struct Array : Object {
  std::vector<Object*> items;
  Array() : Object("NSArray") {}
  NSUInteger count() { return items.size(); }
  Object* at(NSUInteger i) { return items.at(i); }
  METHODS({"count", imp<&Array::count>}, {"objectAtIndex:", imp<&Array::at>})
};

struct Error : Object {
  std::string text;
  long number;
  Error(std::string text, long number) : Object("NSError"), text(std::move(text)), number(number) {}
  Object* description() { return string(text); }
  long code() { return number; }
  METHODS({"localizedDescription", imp<&Error::description>}, {"code", imp<&Error::code>})
};

static Object* error(std::string text, long code = 1) { return (new Error(std::move(text), code))->autorelease(); }

// A class, or an object that the system keeps for ever.
struct Lasting : Object {
  explicit Lasting(const char* kind) : Object(kind) { census[kind]--; }
};

static auto& selectors = *new std::set<std::string>;

STANDIN_API SEL sel_registerName(const char* name) {
  std::lock_guard hold(lock);
  return selectors.insert(name).first->c_str();
}

STANDIN_API void* objc_autoreleasePoolPush() {
  pools.emplace_back();
  return reinterpret_cast<char*>(&pools) + pools.size();
}

// Leaving the outermost pool also notes what is alive, for the test to read at its end.
STANDIN_API void objc_autoreleasePoolPop(void* pool) {
  std::lock_guard hold(lock);
  if (!expect(!pools.empty() && pool == reinterpret_cast<char*>(&pools) + pools.size(), "a pool was drained out of turn, or on another thread")) return;
  for (Object* object : pools.back()) object->release();
  pools.pop_back();
  if (!pools.empty()) return;
  static std::string& noted = *new std::string;
  std::string alive;
  for (auto [kind, count] : census)
    if (count) alive += std::to_string(count) + " " + kind + "; ";
  if (alive != noted) std::ofstream(machine().setting("census") + std::to_string(getpid())) << (noted = alive);
}

static NSUInteger nothing() { return 0; }

// An unknown selector aborts, as the exception would on macOS.
extern "C" __attribute__((used)) IMP look_up(Object* self, SEL selector) {
  std::lock_guard hold(lock);
  auto refuse = [&](const char* why) {
    machine().complain(selector + std::string(why));
    return reinterpret_cast<IMP>(nothing);
  };
  if (!self) return refuse(" was sent to nil");
  if (self->references <= 0) return refuse(" was sent to a freed object");
  if (pools.empty()) return refuse(" was sent on a thread with no autorelease pool");
  if (IMP method = self->find(selector)) return method;
  fprintf(stderr, "-[%s %s]: unrecognized selector\n", self->kind, selector);
  abort();
}

// Like Apple's, it leaves the arguments where the caller put them.
asm(R"(
  .pushsection .text
  .globl objc_msgSend
  .type objc_msgSend, @function
objc_msgSend:
  push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax
  call look_up
  pop %r9; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi
  jmp *%rax
  .popsection
)");
