// A group for each item. It widens the item's runs to binary16, scaled by the power of two that brings
// their peak near the top of that type: some models' activations are beyond its range.
#include "half_layout.h"
#include "reduce.h"
#include "run.h"

input uint4 x_runs;
output uint4 halves;
// What undoes each item's scaling.
output float item_scales;
param uint runs;

uint widened(uint codes, uint first, float size) {
  return pair_of(size * float(int(codes << (24u - 8u * first)) >> 24), size * float(int(codes << (16u - 8u * first)) >> 24));
}

void run() {
  uint item = group_y();
  float peak = 0.0f;
  for (uint r = thread_id(); r < runs; r += THREADS) peak = max(peak, float_of(x_runs[3u * (item * runs + r) + 2u].x));
  // Codes are under 2^7, so a peak scale under 2^8 keeps every element under 2^15.
  uint exponent = max(bits_of(group_max(peak)) >> 23, 8u) - 7u;
  if (thread_id() == 0u) item_scales[item] = float_of(exponent << 23);

  for (uint i = thread_id(); i < 8u * chunks_in(runs); i += THREADS) {
    uint stage = i / 4u, r = stage / 2u * 4u + i % 4u, from = 3u * (item * runs + min(r, runs - 1u));
    uint4 codes = x_runs[from + stage % 2u];
    float size = r < runs ? float_of(x_runs[from + 2u].x) * float_of((254u - exponent) << 23) : 0.0f;
    uint to = stage_at(item / 8u, stage, runs) + item % 8u * 4u + i % 4u;
    halves[to] = four_words(widened(codes.x, 0u, size), widened(codes.x, 2u, size), widened(codes.y, 0u, size), widened(codes.y, 2u, size));
    halves[to + 32u] = four_words(widened(codes.z, 0u, size), widened(codes.z, 2u, size), widened(codes.w, 0u, size), widened(codes.w, 2u, size));
  }
}
