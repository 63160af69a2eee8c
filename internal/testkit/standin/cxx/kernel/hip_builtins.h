// The built-ins that clang supplies for AMDGPU, as AMD's instruction set guides describe them.
#pragma once
#include "multiply.h"

#define __AMDGCN_WAVEFRONT_SIZE__ STANDIN_WAVE
#if STANDIN_WAVE == 32 && !defined(__GFX12__)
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

#if STANDIN_WAVE == 32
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

namespace standin {

typedef int Ints4 __attribute__((vector_size(16)));
typedef int Ints8 __attribute__((vector_size(32)));

// No kernel has a use for the modifiers.
template <class Unit, class Slot, class Registers, class Results>
static inline Results unmodified(Registers a, Registers b, Results d, bool modified) {
  if (modified) __builtin_trap();
  multiply<Unit, Slot, decltype(+d[0])>(a, b, d);
  return d;
}

}  // namespace standin

#if defined(__GFX12__)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) standin::unmodified<standin::Wmma4, _Float16>(a, b, c, false)
#elif defined(__GFX11__)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) standin::unmodified<standin::Wmma, _Float16>(a, b, c, false)
static inline standin::Ints8 __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(bool a_signed, standin::Ints4 a, bool b_signed, standin::Ints4 b, standin::Ints8 c, bool clamp) {
  return standin::unmodified<standin::Wmma, signed char>(a, b, c, !a_signed || !b_signed || clamp);
}
#else
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, cbsz, abid, blgp) standin::unmodified<standin::Mfma<16>, _Float16>(a, b, c, cbsz | abid | blgp)
#ifdef __gfx942__
static inline standin::Ints4 __builtin_amdgcn_mfma_i32_16x16x32_i8(long a, long b, standin::Ints4 c, int cbsz, int abid, int blgp) {
  return standin::unmodified<standin::Mfma<32>, signed char>(a, b, c, cbsz | abid | blgp);
}
#else
static inline standin::Ints4 __builtin_amdgcn_mfma_i32_16x16x16i8(int a, int b, standin::Ints4 c, int cbsz, int abid, int blgp) {
  return standin::unmodified<standin::Mfma<16>, signed char>(a, b, c, cbsz | abid | blgp);
}
#endif
#endif

// Each of four bytes chooses a byte. Places from 8 on give signs and constants, which no other API has.
inline unsigned __builtin_amdgcn_perm(unsigned high, unsigned low, unsigned places) {
  if (places & 0xf8f8f8f8u) __builtin_trap();
  auto pick = [&](int i) { return unsigned(((unsigned long)high << 32 | low) >> (places >> 8 * i & 7) * 8 & 255) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}
