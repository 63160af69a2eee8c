// Uses every built-in of the dialect once. Each thread writes 8 words.
threads 128;
#include "reduce.h"

input uint4 words;
output uint results, tally;
param uint groups_across, groups_down;
param float factor;

shared uint passed[THREADS];

void run() {
  uint own = ((group_z() * groups_down + group_y()) * afresh(groups_across) + group_x()) * THREADS + thread_id();
  uint4 w = words[own];
  passed[thread_id()] = w.x;
  sync();
  results[8u * own] = passed[THREADS - 1u - thread_id()];
  results[8u * own + 1u] = uint(dot4(w.x, w.y, -7));
  results[8u * own + 2u] = pick_bytes(w.z & 0x07070707u, w.x, w.y);
  results[8u * own + 3u] = bits_of(from_half(w.w));
  results[8u * own + 4u] = bits_of(group_sum(float(w.x & 255u)));
  results[8u * own + 5u] = bits_of(group_max(abs(float(w.y & 0xffffu) - 9.0f)));
  // Fused, this would keep bits that the product loses.
  float x = float_of(w.z >> 9 | 0x3f800000u);
  results[8u * own + 6u] = bits_of(x * factor - x);
  results[8u * own + 7u] = bits_of(fma(sqrt(float(min(count_bits(w.w), 0u)) + 4.0f), 3.0f, 1.0f)) + count_bits(w.w);
  atomic_add(tally[0], max(w.x & 3u, 1u));
}
