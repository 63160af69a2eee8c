// Mixes the value rows that the rule keeps. A tile's are first packed into a list, so that
// no lane waits on a row that only another reads. A group has one token: the list decides
// the order of the sums, which must not depend on a token's neighbours.
#include "scores.h"

input float row_scores, split_peaks;
output uint rows_seen, rows_skipped;
// A row is kept if its score is within reach of the peak for any query head of its key head,
// or if it is among the first sink or the recent that end with the token's own, or comes after that.
param float reach;
param uint sink, recent;

// The whole context's peak for each of those heads, whether or not it is this group's.
shared float head_peaks[THREADS];
// First whether each of the tile's rows is kept, and then the places of those that are.
shared uint kept[THREADS];
shared uint kept_bits[THREADS / 16u];

void find_peaks() {
  if (thread_id() < group_heads) {
    float peak = NO_SCORE;
    for (uint split = 0u; split < splits; split++) peak = max(peak, split_peaks[peak_at(first_token, key_head * group_heads + thread_id(), split)]);
    head_peaks[thread_id()] = peak;
  }
}

// weigh_row fills in the thread's column of tile_weights, and reports whether its row is kept.
bool weigh_row(uint row) {
  bool seen = sees(0u, row), keep = row < sink || row + recent > step_position() + first_token;
  for (uint h = 0u; h < group_heads; h++) {
    uint head = key_head * group_heads + h;
    float score = seen ? row_scores[score_at(first_token, head, row)] : NO_SCORE;
    keep = keep || !(head_peaks[h] - score > reach); // so a NaN is not hidden
    if (head - first_head < queries) tile_weights[(head - first_head) * THREADS + thread_id()] = weight_of(score, head_peaks[h]);
  }
  return seen && keep;
}

// pack_kept lists the threads that keep their row, in order, and returns their number.
uint pack_kept(bool keep) {
  kept[thread_id()] = keep ? 1u : 0u;
  sync();
  if (thread_id() < THREADS / 16u) {
    uint bits = 0u;
    UNROLL for (uint i = 0u; i < 16u; i++) bits |= kept[16u * thread_id() + i] << i;
    kept_bits[thread_id()] = bits;
  }
  sync();
  uint word = thread_id() / 16u, before = count_bits(kept_bits[word] & (1u << thread_id() % 16u) - 1u), count = 0u;
  for (uint i = 0u; i < THREADS / 16u; i++) {
    if (i == word) before += count;
    count += count_bits(kept_bits[i]);
  }
  if (keep) kept[before] = thread_id();
  sync();
  return count;
}

void run() {
  find_round_queries();
  if (!has_tiles()) return;
  find_peaks();
  clear_totals();
  Eight peaks, sums;
  UNROLL for (uint i = 0u; i < QUERIES; i++) sums.v[i] = 0.0f;

  uint from = seen_from(0u), to = seen_to(0u), seen = 0u, mixed = 0u;
  for (uint tile = first_tile(); tile * THREADS < to; tile += splits) {
    sync(); // the peaks are there, and the last tile has been mixed
    uint count = pack_kept(weigh_row(tile * THREADS + thread_id()));
    UNROLL for (uint i = 0u; i < QUERIES; i++) {
      if (is_query(i)) sums.v[i] += tile_weights[i * THREADS + thread_id()];
    }
    for (uint i = mixer(); mixer() < mixers() && i < count; i += mixers()) mix_row(tile, kept[i]);
    seen += min(to, (tile + 1u) * THREADS) - max(from, tile * THREADS), mixed += count;
  }

  // Where several groups share a key head, the first counts its rows.
  uint first = first_head - key_head * group_heads;
  if (thread_id() == 0u && first == 0u) {
    atomic_add(rows_seen[0], seen);
    atomic_add(rows_skipped[0], seen - mixed);
  }
  UNROLL for (uint i = 0u; i < QUERIES; i++) peaks.v[i] = head_peaks[first + min(i, queries - 1u)];
  write_partials(peaks, sums);
}
