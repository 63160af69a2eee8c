// A group takes 16 columns of one head's memory through one span's tokens. Sixteen
// threads share a column, and keep it in their registers from the first token to the last.
#include "carry.h"
#include "math.h"

input float q, k, v, times, strengths, rates;
output float y;
param uint key_heads, key_size, value_heads, value_size, value_run;

#define COLUMNS 16u
#define SLICES 16u
// So a key has 256 elements at most.
#define HELD 16u

shared float slice_sums[2u * THREADS];

// column_sum uses the two halves of the shared memory in turns, so one barrier is enough.
float column_sum(float own, uint turn) {
  slice_sums[turn * THREADS + thread_id()] = own;
  sync();
  float sum = 0.0f;
  for (uint s = 0u; s < SLICES; s++) sum += slice_sums[turn * THREADS + s * COLUMNS + thread_id() % COLUMNS];
  return sum;
}

void run() {
  uint head = group_y(), slice = thread_id() / COLUMNS, wanted = group_x() * COLUMNS + thread_id() % COLUMNS;
  uint column = min(wanted, value_size - 1u), memory = head * key_size * value_size + column;
  uint key_head = head / value_run % key_heads;
  uint first = first_of_span(group_z()), end = first + tokens_left(first);
  float held[HELD];
  UNROLL for (uint i = 0u; i < HELD; i++) held[i] = i * SLICES + slice < key_size ? carried(first, memory + (i * SLICES + slice) * value_size) : 0.0f;

  for (uint token = first; token < end; token++) {
    uint key = (token * key_heads + key_head) * key_size + slice, own = token * value_heads + head;
    float fade = decay(rates[head] * times[own]), recalled = 0.0f, result = 0.0f;
    UNROLL for (uint i = 0u; i < HELD; i++) {
      if (i * SLICES + slice < key_size) recalled = fma(held[i], k[key + i * SLICES], recalled);
    }
    float change = fma(-fade, column_sum(recalled, 0u), v[own * value_size + column]) * strengths[own];
    UNROLL for (uint i = 0u; i < HELD; i++) {
      if (i * SLICES + slice < key_size) held[i] = fma(change, k[key + i * SLICES], held[i] * fade), result = fma(held[i], q[key + i * SLICES], result);
    }
    result = column_sum(result, 1u);
    if (slice == 0u && wanted == column) y[own * value_size + column] = result;
  }

  UNROLL for (uint i = 0u; i < HELD; i++) {
    if (i * SLICES + slice < key_size && wanted == column) carry_on(first, memory + (i * SLICES + slice) * value_size, held[i]);
  }
}
