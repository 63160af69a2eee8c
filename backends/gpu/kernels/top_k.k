// A thread for each score, which counts those that come before it. If the scores are in groups, a thread ranks each of those first.
threads 64;
#include "math.h"
#include "step.h"

input float x;
output float y;
// groups is 0 if there are none.
param uint domain, width, choose, groups, groups_kept, by_two;

shared uint group_keys[THREADS], group_ranks[THREADS];

uint ahead(uint key, uint place, uint own_key, uint own_place) { return key > own_key || (key == own_key && place < own_place) ? 1u : 0u; }

void rank_groups(uint row, uint size) {
  uint own = thread_id(), before = 0u;
  float first = NO_SCORE, second = NO_SCORE;
  for (uint i = 0u; i < size && own < groups; i++) {
    float score = x[row * width + own * size + i];
    second = max(second, min(first, score)), first = max(first, score);
  }
  group_keys[own] = ordered(first + (by_two != 0u ? second : 0.0f) + 0.0f);
  sync();
  for (uint i = 0u; i < groups; i++) before += ahead(group_keys[i], i, group_keys[own], own);
  group_ranks[own] = before;
  sync();
}

bool is_kept(uint group) { return groups == 0u || group_ranks[group] < groups_kept; }

void run() {
  uint row = group_y(), own = global_x(), before = 0u, size = width / max(groups, 1u);
  if (row >= rows_of(domain)) return;
  if (groups != 0u) rank_groups(row, size);
  if (own >= width || !is_kept(own / size)) return;
  uint key = ordered(x[row * width + own] + 0.0f);
  for (uint first = 0u; first < width; first += size) {
    if (!is_kept(first / size)) continue;
    for (uint i = first; i < first + size; i++) before += ahead(ordered(x[row * width + i] + 0.0f), i, key, own);
  }
  if (before < choose) y[row * choose + before] = float(own);
}
