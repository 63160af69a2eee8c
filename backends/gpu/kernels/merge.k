// A group for each head of each token. It joins the head's partial results: some in
// one buffer, and perhaps one in another. It writes a partial result, or a finished head, which it may turn and quantise.
threads 128;
#define STAGED 1024u
#include "math.h"
#include "run.h"
#include "staged.h"

input float partials, further, sinks;
output float y;
// With quantize, finished heads go here instead. They are whole runs.
output uint4 y_runs;
param uint heads, head_size, partial_size, splits, has_further, has_sinks, turbo, finish, quantize;

float part_at(uint part, uint i) {
  uint head = group_y() * heads + group_x();
  return part < splits ? partials[(head * splits + part) * (partial_size + 2u) + i] : further[head * (partial_size + 2u) + i];
}

// Each part's peak and sum of weights. One that saw no rows has a sum of 0, and anything for the rest.
shared float part_peaks[THREADS], part_sums[THREADS];

void run() {
  uint parts = splits + has_further;
  if (thread_id() < parts) {
    float own_peak = part_at(thread_id(), partial_size), own_sum = part_at(thread_id(), partial_size + 1u);
    part_peaks[thread_id()] = own_sum != 0.0f ? own_peak : NO_SCORE, part_sums[thread_id()] = own_sum;
  }
  sync();
  float peak = has_sinks != 0u ? sinks[group_x()] : NO_SCORE;
  for (uint part = 0u; part < parts; part++) peak = max(peak, part_peaks[part]);
  sync();
  if (thread_id() < parts) part_peaks[thread_id()] = decay(part_peaks[thread_id()] - peak); // now its share
  sync();
  float sum = has_sinks != 0u ? decay(sinks[group_x()] - peak) : 0.0f;
  for (uint part = 0u; part < parts; part++) sum = fma(part_peaks[part], part_sums[part], sum);
  for (uint i = thread_id(); i < partial_size; i += THREADS) {
    float total = 0.0f;
    for (uint first = 0u; first < parts; first += 16u) {
      float loaded[16];
      UNROLL for (uint j = 0u; j < 16u; j++) loaded[j] = first + j < parts ? part_at(first + j, i) : 0.0f;
      UNROLL for (uint j = 0u; j < 16u; j++) {
        if (first + j < parts && part_sums[first + j] != 0.0f) total = fma(part_peaks[first + j], loaded[j], total);
      }
    }
    staged[i] = total;
  }
  uint at = (group_y() * heads + group_x()) * (head_size + (finish != 0u ? 0u : 2u));
  if (finish != 0u) {
    for (uint i = thread_id(); i < partial_size; i += THREADS) staged[i] /= sum;
  } else if (thread_id() == 0u) {
    y[at + head_size] = sum == 0.0f ? 0.0f : peak, y[at + head_size + 1u] = sum;
  }
  sync();
  if (turbo != 0u) turbo_rotate(partial_size, 1u);
  turn_staged(group_y());
  if (quantize == 0u) {
    for (uint i = thread_id(); i < head_size; i += THREADS) y[at + i] = staged[i];
  } else if (32u * thread_id() < head_size) {
    Floats f;
    UNROLL for (uint i = 0u; i < 32u; i++) f.v[i] = staged[32u * thread_id() + i];
    Run r = quantized(f);
    uint to = 3u * (at / 32u + thread_id());
    y_runs[to] = r.low, y_runs[to + 1u] = r.high, y_runs[to + 2u] = r.factors;
  }
}
