// A group for each head of each token. It scales the query, gives it the form that the keys have, and rounds it to binary16.
needs unit;
threads 64;
#define STAGED 256u
#include "cache.h"
#include "math.h"
#include "staged.h"

input float q;
// Each head is padded with zeros to so many elements.
output uint queries;
param uint heads, head_size, padded, key_type;
param float score_scale;

float in_range(uint i) { return clamped(staged[i], -65504.0f, 65504.0f); }

void run() {
  uint head = group_y() * heads + group_x();
  for (uint i = thread_id(); i < padded; i += THREADS) staged[i] = i < head_size ? q[head * head_size + i] * score_scale : 0.0f;
  sync();
  if (is_turbo(key_type)) turbo_rotate(padded, 0u);
  for (uint i = thread_id(); i < padded / 2u; i += THREADS) queries[head * (padded / 2u) + i] = halves_of(in_range(2u * i), in_range(2u * i + 1u));
}
