// A group for each row that a matrix is multiplied by. It rounds the row to binary16, scaled by the power of
// two that brings its peak near the top of that type: some models' activations are beyond its range.
needs unit;
#include "reduce.h"
#include "run.h"

// The same memory: floats, or if quantized_input is not 0, runs.
input float x;
input uint4 x_runs;
// Each row is padded with zeros to whole stages of 64 elements.
output uint4 halves;
// What undoes each row's scaling.
output float item_scales;
// A token has token_rows rows.
param uint width, token_rows, quantized_input;

uint own_row() { return group_y() * token_rows + group_x(); }
uint run_at(uint index) { return 3u * (own_row() * (width / 32u) + index); }

// own_peak bounds the thread's share of the elements.
float own_peak() {
  float peak = 0.0f;
  if (quantized_input != 0u) {
    for (uint r = thread_id(); r < width / 32u; r += THREADS) peak = max(peak, 128.0f * float_of(x_runs[run_at(r) + 2u].x));
  } else {
    for (uint i = thread_id(); i < width; i += THREADS) peak = max(peak, abs(x[own_row() * width + i]));
  }
  return peak;
}

uint4 scaled_octet(uint octet, float factor) {
  float v[8];
  if (quantized_input != 0u && 8u * octet < width) {
    uint4 codes = x_runs[run_at(octet / 4u) + octet / 2u % 2u];
    uint first = octet % 2u == 0u ? codes.x : codes.z, second = octet % 2u == 0u ? codes.y : codes.w;
    float size = float_of(x_runs[run_at(octet / 4u) + 2u].x) * factor;
    UNROLL for (uint i = 0u; i < 8u; i++) v[i] = size * float(int((i < 4u ? first : second) << (24u - i % 4u * 8u)) >> 24);
  } else {
    UNROLL for (uint i = 0u; i < 8u; i++) v[i] = 8u * octet + i < width ? x[own_row() * width + 8u * octet + i] * factor : 0.0f;
  }
  return four_words(halves_of(v[0], v[1]), halves_of(v[2], v[3]), halves_of(v[4], v[5]), halves_of(v[6], v[7]));
}

void run() {
  // This leaves every element under 2^15.
  uint exponent = max(bits_of(group_max(own_peak())) >> 23, 15u) - 14u, octets = (width + 63u) / 64u * 8u;
  if (thread_id() == 0u) item_scales[own_row()] = float_of(exponent << 23);
  for (uint i = thread_id(); i < octets; i += THREADS) halves[own_row() * octets + i] = scaled_octet(i, float_of((254u - exponent) << 23));
}
