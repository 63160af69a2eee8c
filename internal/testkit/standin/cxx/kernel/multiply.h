// A matrix instruction, for any of the layouts.
#pragma once
#include "matrix_units.h"
#include "thread.h"

#ifndef STANDIN_LAYOUT
#define STANDIN_LAYOUT AsDocumented
#endif

namespace standin {

// multiply puts the operands together from every lane's slots, and then multiplies them as written.
template <class Documented, class Slot, class Sum, class A, class B, class Results>
static inline void multiply(const A& own_a, const B& own_b, Results& d) {
  using Unit = STANDIN_LAYOUT<Documented>;
  static_assert(sizeof(A) == sizeof(Slot) * Unit::a_slots && sizeof(B) == sizeof(Slot) * Unit::b_slots && sizeof d == sizeof(Sum) * Unit::results);
  if (Unit::lanes != STANDIN_WAVE) __builtin_trap();
  Slot a[Unit::a_slots], b[Unit::b_slots];
  __builtin_memcpy(a, &own_a, sizeof a), __builtin_memcpy(b, &own_b, sizeof b);

  // One subgroup runs at a time. As with a shuffle's words, there are two of these, used in turn.
  static struct { Sum a[16][Unit::depth], b[16][Unit::depth]; } operands[2];
  auto& whole = operands[self->turn];
  auto each_slot = [&](auto visit) {
    for (unsigned i = 0; i < Unit::a_slots; i++) visit(whole.a[Unit::a(self->lane, i).row][Unit::a(self->lane, i).column], Sum(a[i]));
    for (unsigned i = 0; i < Unit::b_slots; i++) visit(whole.b[Unit::b(self->lane, i).column][Unit::b(self->lane, i).row], Sum(b[i]));
  };
  each_slot([](Sum& place, Sum own) { place = own; });
  gather(0);
  if (Unit::lanes * Unit::a_slots > 16 * Unit::depth) { // lanes that hold the same element must agree
    each_slot([](Sum& place, Sum own) {
      if (__builtin_memcmp(&place, &own, sizeof own) != 0) __builtin_trap();
    });
  }
  for (unsigned result = 0; result < Unit::results; result++) {
    auto [i, j] = Unit::d(self->lane, result);
    Sum sum = d[result];
    for (unsigned k = 0; k < Unit::depth; k++) sum += whole.a[i][k] * whole.b[j][k];
    d[result] = sum;
  }
}

}  // namespace standin
