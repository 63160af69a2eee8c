// A group for each piece of each head of each row. Every group works out its head's
// factor. Its threads then normalise the piece together, and quantise a run each.
#include "norm.h"
#include "run.h"
#include "step.h"

output uint4 y;
param uint domain, width, rotate;

#define PIECE 1024u

// A spare float after each run keeps the threads that read them out of each other's banks.
shared float piece[PIECE + PIECE / 32u];

void run() {
  if (group_y() >= rows_of(domain)) return;
  uint at = group_y() * width + group_x() * head_size, first = group_z() * PIECE;
  float factor = norm_factor(at);
  UNROLL for (uint i = 0u; i < PIECE; i += THREADS) {
    uint place = i + thread_id();
    piece[place + place / 32u] = normalized(at, min(first + place, head_size - 1u), factor);
  }
  sync();
  if (32u * thread_id() >= min(PIECE, head_size - first)) return;
  Floats f;
  UNROLL for (uint i = 0u; i < 32u; i++) f.v[i] = piece[33u * thread_id() + i];
  if (rotate != 0u) f = rotated(f);
  Run r = quantized(f);
  uint to = ((at + first) / 32u + thread_id()) * 3u;
  y[to] = r.low, y[to + 1u] = r.high, y[to + 2u] = r.factors;
}
