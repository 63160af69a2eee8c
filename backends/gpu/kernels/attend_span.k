// Attention with no cache. A group takes one head of a few neighbouring tokens past their span's keys, a tile at a
// time, with a thread for each key and then for each element. Tiles count from the span's start.
threads 64;
#include "math.h"
#include "step.h"

input float q, keys, values;
output float y;
// A token sees itself, and back and ahead of its neighbours.
param uint width, key_width, head_size, back, ahead;
param float score_scale;

#define QUERIES 8u
#define HEAD 256u

// By query, and then by element or by the tile's key.
shared float staged[QUERIES * HEAD];
shared float totals[QUERIES * HEAD];
shared float scores[QUERIES * THREADS];
// For each query: the peak and the sum so far, and what the tile leaves of the earlier weights.
shared float peaks[QUERIES];
shared float sums[QUERIES];
shared float fades[QUERIES];

// own is the first query's place in its span, and head_at where the head starts in the span's first key.
uint own, head_at;

void score(uint key, uint end) {
  float dots[QUERIES];
  UNROLL for (uint i = 0u; i < QUERIES; i++) dots[i] = 0.0f;
  for (uint e = 0u; key < end && e < head_size; e++) {
    float k = keys[head_at + key * key_width + e];
    UNROLL for (uint i = 0u; i < QUERIES; i++) dots[i] = fma(staged[i * HEAD + e], k, dots[i]);
  }
  UNROLL for (uint i = 0u; i < QUERIES; i++) {
    bool seen = key < end && key + back >= own + i && key <= own + i + ahead;
    scores[i * THREADS + thread_id()] = seen ? dots[i] * score_scale : NO_SCORE;
  }
}

void weigh() {
  uint query = thread_id();
  if (query < QUERIES) {
    float peak = peaks[query];
    for (uint key = 0u; key < THREADS; key++) peak = max(peak, scores[query * THREADS + key]);
    fades[query] = decay(peaks[query] - peak), peaks[query] = peak;
  }
  sync();
  for (uint i = 0u; i < QUERIES; i++) {
    float s = scores[i * THREADS + thread_id()];
    scores[i * THREADS + thread_id()] = s == NO_SCORE ? 0.0f : decay(s - peaks[i]);
  }
  sync();
  if (query < QUERIES) {
    float sum = sums[query] * fades[query];
    for (uint key = 0u; key < THREADS; key++) sum += scores[query * THREADS + key];
    sums[query] = sum;
  }
}

void add_values(uint first, uint count) {
  for (uint e = thread_id(); e < head_size; e += THREADS) {
    float mixed[QUERIES];
    UNROLL for (uint i = 0u; i < QUERIES; i++) mixed[i] = totals[i * HEAD + e] * fades[i];
    for (uint key = 0u; key < count; key++) {
      float v = values[head_at + (first + key) * key_width + e];
      UNROLL for (uint i = 0u; i < QUERIES; i++) mixed[i] = fma(scores[i * THREADS + key], v, mixed[i]);
    }
    UNROLL for (uint i = 0u; i < QUERIES; i++) totals[i * HEAD + e] = mixed[i];
  }
}

void run() {
  Lot lot = lot_of(group_y(), QUERIES, 0u, step_tokens());
  if (lot.count == 0u) return;
  own = tokens_before(lot.first);
  head_at = (tokens_skipped() + lot.first - own) * key_width + group_x() / (width / key_width) * head_size;
  uint at = lot.first * width + group_x() * head_size, end = own + min(tokens_left(lot.first), lot.count + ahead);
  for (uint i = 0u; i < QUERIES; i++) {
    for (uint e = thread_id(); e < head_size; e += THREADS) {
      staged[i * HEAD + e] = q[at + min(i, lot.count - 1u) * width + e], totals[i * HEAD + e] = 0.0f;
    }
  }
  if (thread_id() < QUERIES) peaks[thread_id()] = NO_SCORE, sums[thread_id()] = 0.0f;
  sync();
  for (uint first = (max(own, back) - back) / THREADS * THREADS; first < end; first += THREADS) {
    score(first + thread_id(), end);
    sync();
    weigh();
    add_values(first, min(end - first, THREADS));
    sync();
  }
  for (uint i = 0u; i < lot.count; i++) {
    for (uint e = thread_id(); e < head_size; e += THREADS) y[at + i * width + e] = totals[i * HEAD + e] / sums[i];
  }
}
