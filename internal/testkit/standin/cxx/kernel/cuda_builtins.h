// The built-ins that NVRTC supplies, as CUDA's programming guide describes them.
#pragma once
#include "multiply.h"

#define __global__
#define __launch_bounds__(threads, groups)
#define __shared__ STANDIN_SHARED

struct uint3 { unsigned x, y, z; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };

#define threadIdx (uint3{standin::self->index, 0, 0})
#define blockIdx (uint3{standin::self->group[0], standin::self->group[1], standin::self->group[2]})
#define __syncthreads standin::barrier
#define __dp4a standin::dot_bytes
#define __popc __builtin_popcount
#define fmaf __builtin_fmaf
#define sqrtf __builtin_sqrtf
#define fabsf __builtin_fabsf

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float min(float a, float b) { return __builtin_fminf(a, b); }
inline float max(float a, float b) { return __builtin_fmaxf(a, b); }
inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
inline unsigned max(unsigned a, unsigned b) { return a > b ? a : b; }
inline unsigned atomicAdd(unsigned* word, unsigned n) { return (*word += n) - n; }

static inline float __shfl_xor_sync(unsigned, float x, int distance) {
  return __uint_as_float(standin::gather(__float_as_uint(x))[(standin::self->lane ^ distance) % STANDIN_WAVE]);
}

// The low three bits of each of four nibbles choose a byte.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned places) {
  auto pick = [&](int i) { return unsigned(((unsigned long)high << 32 | low) >> (places >> 4 * i & 7) * 8 & 255) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

#define exp2f __builtin_exp2f

// Instructions that kernels write as inline PTX, with their operands in the order of the PTX ISA.
namespace standin {

inline float half_in(unsigned pair, unsigned i) { return __builtin_bit_cast(_Float16, (unsigned short)(pair >> 16 * i)); }
inline unsigned half_bits(double x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

inline unsigned cvt_f16x2(float upper, float lower) { return half_bits(upper) << 16 | half_bits(lower); }

inline unsigned fma_f16x2(unsigned a, unsigned b, unsigned c) {
  auto each = [&](unsigned i) { return half_bits(double(half_in(a, i)) * half_in(b, i) + half_in(c, i)); };
  return each(1) << 16 | each(0);
}

static inline void mma_m16n8k16(float* const (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  float d[4] = {*c[0], *c[1], *c[2], *c[3]};
  multiply<Mma, _Float16, float>(a, b, d);
  for (unsigned i = 0; i < 4; i++) *c[i] = d[i];
}

// A thread's cp.async copies. Each spoils its destination at once, and lands as late as it may.
struct AsyncCopies {
  struct Copy { uint4* to; const uint4* from; unsigned group; } pending[64];
  unsigned count = 0, groups = 0;

  void start(uint4* to, const uint4* from) {
    if (count == 64) __builtin_trap();
    *to = uint4{~0u, ~0u, ~0u, ~0u}, pending[count++] = Copy{to, from, groups};
  }
  void commit_group() { groups++; }
  void wait_group(unsigned newest) {
    unsigned left = 0;
    for (unsigned i = 0; i < count; i++) {
      if (pending[i].group + newest < groups) {
        *pending[i].to = *pending[i].from;
      } else {
        pending[left++] = pending[i];
      }
    }
    count = left;
  }
};

}  // namespace standin
