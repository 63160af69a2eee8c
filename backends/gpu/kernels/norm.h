#include "reduce.h"

// The rows to normalise, the length of a head, and a scale for each of its elements.
input float x, scale;
param uint head_size;
param float epsilon;

// norm_factor is what the head that starts there is multiplied by. The whole group calls it.
float norm_factor(uint at) {
  for (uint i = 8u * thread_id(); i < head_size; i += 8u * THREADS) prefetch(scale[i]);
  float squares = 0.0f;
  uint first = 0u;
  for (; first + 8u * THREADS <= head_size; first += 8u * THREADS) { // eight loads under way at once
    UNROLL for (uint i = 0u; i < 8u; i++) {
      float v = at_offset(x, at + first + thread_id(), i * THREADS);
      squares = fma(v, v, squares);
    }
  }
  for (uint i = first + thread_id(); i < head_size; i += THREADS) squares = fma(x[at + i], x[at + i], squares);
  return 1.0f / sqrt(group_sum(squares) / float(head_size) + epsilon);
}

float normalized(uint at, uint i, float factor) { return x[at + i] * factor * scale[i]; }
