// The built-ins that clang supplies for AMDGPU, as AMD's instruction set guides describe them.
#pragma once
#include "matrix_units.h"
#include "thread.h"

#define __AMDGCN_WAVEFRONT_SIZE__ STANDIN_WAVE
#if STANDIN_WAVE == 32
#define __GFX11__ 1  // so that the two sizes take both of the prelude's branches
#endif
#define __shared__ STANDIN_SHARED
#define ENTRY(name) static void name

#define __builtin_amdgcn_workitem_id_x() (standin::self->index)
#define __builtin_amdgcn_workgroup_id_x() (standin::self->group[0])
#define __builtin_amdgcn_workgroup_id_y() (standin::self->group[1])
#define __builtin_amdgcn_workgroup_id_z() (standin::self->group[2])
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_s_barrier standin::barrier

static inline int __builtin_amdgcn_ds_bpermute(int address, int word) {
  return int(standin::gather(unsigned(word))[unsigned(address) / 4 % STANDIN_WAVE]);
}

#ifdef __GFX11__
static inline int __builtin_amdgcn_sudot4(bool a_signed, int a, bool b_signed, int b, int sum, bool clamp) {
  if (!a_signed || !b_signed || clamp) __builtin_trap();
  return standin::dot_bytes(a, b, sum);
}
#else
static inline int __builtin_amdgcn_sdot4(int a, int b, int sum, bool clamp) {
  if (clamp) __builtin_trap();
  return standin::dot_bytes(a, b, sum);
}
#endif

#ifndef STANDIN_LAYOUT
#define STANDIN_LAYOUT AsDocumented
#endif

namespace standin {

typedef int Ints4 __attribute__((vector_size(16)));
typedef int Ints8 __attribute__((vector_size(32)));

// Operand is the bytes of every lane. Lanes that hold the same element must agree.
template <class Unit>
struct Operand {
  signed char bytes[Unit::lanes * Unit::bytes];
  explicit Operand(const void* own) {
    for (unsigned at = 0; at < Unit::bytes; at += 4) {
      const unsigned* words = gather(static_cast<const unsigned*>(own)[at / 4]);
      if (Unit::lanes * Unit::bytes > 16 * Unit::depth && words[self->lane] != words[self->lane ^ 16]) __builtin_trap();
      for (unsigned lane = 0; lane < Unit::lanes; lane++) __builtin_memcpy(bytes + lane * Unit::bytes + at, words + lane, 4);
    }
  }
};

template <class Documented, class Registers, class Results>
static inline Results multiply(Registers own_a, Registers own_b, Results d, bool modified) {
  using Unit = STANDIN_LAYOUT<Documented>;
  static_assert(Unit::lanes == STANDIN_WAVE && sizeof own_a == Unit::bytes && sizeof d == 4 * Unit::results);
  static constexpr Places<Unit> places;
  if (modified) __builtin_trap();
  Operand<Unit> a(&own_a), b(&own_b);
  for (unsigned result = 0; result < Unit::results; result++) {
    auto [i, j] = Unit::d(self->lane, result);
    for (unsigned k = 0; k < Unit::depth; k++) d[result] += a.bytes[places.a[i][k]] * b.bytes[places.b[j][k]];
  }
  return d;
}

}  // namespace standin

#if defined(__GFX11__)
static inline standin::Ints8 __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(bool a_signed, standin::Ints4 a, bool b_signed, standin::Ints4 b, standin::Ints8 c, bool clamp) {
  return standin::multiply<standin::Wmma>(a, b, c, !a_signed || !b_signed || clamp);
}
#elif defined(__gfx942__)
static inline standin::Ints4 __builtin_amdgcn_mfma_i32_16x16x32_i8(long a, long b, standin::Ints4 c, int cbsz, int abid, int blgp) {
  return standin::multiply<standin::Mfma<32>>(a, b, c, cbsz | abid | blgp);
}
#else
static inline standin::Ints4 __builtin_amdgcn_mfma_i32_16x16x16i8(int a, int b, standin::Ints4 c, int cbsz, int abid, int blgp) {
  return standin::multiply<standin::Mfma<16>>(a, b, c, cbsz | abid | blgp);
}
#endif

// Each of four bytes chooses a byte. Places from 8 on give signs and constants, which no other API has.
inline unsigned __builtin_amdgcn_perm(unsigned high, unsigned low, unsigned places) {
  if (places & 0xf8f8f8f8u) __builtin_trap();
  auto pick = [&](int i) { return unsigned(((unsigned long)high << 32 | low) >> (places >> 8 * i & 7) * 8 & 255) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}
