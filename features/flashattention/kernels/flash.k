// Attention over caches of binary16, on the matrix unit. A warp takes 16 tokens of one span and head through the cache 32 rows
// at a time, with a running softmax. A group's warps read the same rows, so the first-level cache does for shared memory.
threads 128;
variants 64 128 256;
#include "mma.h"
#include "math.h"
#include "step.h"

input float q, sinks;
input uint4 keys, values;
output float4 y;
param uint heads, group_heads, key_heads, table, ring_rows, window, has_sinks;
param float score_scale;

#if defined(VARIANT_64)
#define HEAD 64u
#elif defined(VARIANT_128)
#define HEAD 128u
#else
#define HEAD 256u
#endif
#define ROW_QUADS (HEAD / 8u)
// A warp sums this many stretches of 64 elements. The groups along z share out a longer head.
#define STRETCHES (HEAD == 64u ? 1u : 2u)

// A thread has two tokens, an upper and a lower. Of each 32 rows it scores the eight from 8 × member on.
Four queries[HEAD / 16u][2];
uint seen_from[2], seen_to[2];
float peaks[2], sums[2];
// Column c of result 8 × s + i is element 64 × s + 16 × member + 8 × c + i.
Results totals[8u * STRETCHES];

float& side_of(Results& r, uint side, uint column) { return side == 0u ? r.upper[column] : r.lower[column]; }
uint first_seen(uint to) { return window == 0u ? 0u : max(to, window) - window; }

// Scores are kept as powers of two. A thread's four elements of each 16 are its pair, and that 8 further on.
void load_query(uint side, uint token) {
  seen_to[side] = seen_end(token), seen_from[side] = first_seen(position_of(token) + 1u);
  peaks[side] = 0.5f * NO_SCORE, sums[side] = 0.0f; // above an unseen row's score, which so has no weight
  const float* from = q + (token * heads + group_y()) * HEAD + 2u * member();
  auto scaled = [&](uint i) { return clamped(from[i] * (score_scale * 1.44269504f), -65504.0f, 65504.0f); };
  UNROLL for (uint i = 0u; i < HEAD; i += 16u) queries[i / 16u][side] = Four{pair_of(scaled(i), scaled(i + 1u)), pair_of(scaled(i + 8u), scaled(i + 9u))};
}

// Keys are interleaved, so a quad has one pair of four rows. Column c of scores[i] is then row 8 × member + 4 × c + i.
void score(Results (&scores)[4], const uint4* block) {
  UNROLL for (uint i = 0u; i < 4u; i++) scores[i] = no_results();
  UNROLL for (uint step = 0u; step < HEAD / 16u; step++) {
    uint4 first = block[64u * step], second = block[64u * step + 32u];
    UNROLL for (uint i = 0u; i < 4u; i++) multiply_add(scores[i], queries[step][0], queries[step][1], Four{word_in(first, i), word_in(second, i)});
  }
}

// weigh turns one token's scores into weights, and scales what it has summed to the new peak.
void weigh(Results (&scores)[4], uint side, uint first_row) {
  float peak = peaks[side];
  UNROLL for (uint i = 0u; i < 8u; i++) {
    float& s = side_of(scores[i % 4u], side, i / 4u);
    s = first_row + 8u * member() + i - seen_from[side] < seen_to[side] - seen_from[side] ? s : NO_SCORE;
    peak = max(peak, s);
  }
  peak = max(peak, swap_lanes(peak, 1u)), peak = max(peak, swap_lanes(peak, 2u));
  float keep = exp2f(peaks[side] - peak);
  peaks[side] = peak, sums[side] *= keep;
  UNROLL for (uint i = 0u; i < 8u; i++) {
    float& s = side_of(scores[i % 4u], side, i / 4u);
    s = exp2f(s - peak), sums[side] += s;
  }
  UNROLL for (uint i = 0u; i < 16u * STRETCHES; i++) side_of(totals[i / 2u], side, i % 2u) *= keep;
}

// mix_in takes four rows from each member, of which a thread has eight elements of a stretch.
void mix_in(Results (&weights)[4], uint column, uint stretch, const uint4 (&rows)[4]) {
  auto four = [&](uint side) {
    return Four{pair_of(side_of(weights[0], side, column), side_of(weights[1], side, column)), pair_of(side_of(weights[2], side, column), side_of(weights[3], side, column))};
  };
  UNROLL for (uint i = 0u; i < 8u; i++) {
    auto across = [&](uint row) { return __byte_perm(word_in(rows[row], i / 2u), word_in(rows[row + 1u], i / 2u), i % 2u == 0u ? 0x5410u : 0x7632u); };
    multiply_add(totals[8u * stretch + i], four(0u), four(1u), Four{across(0u), across(2u)});
  }
}

void write_head(uint side, uint token, uint last_token) {
  float sum = sums[side] + swap_lanes(sums[side], 1u);
  float sunk = has_sinks != 0u ? exp2f(sinks[group_y()] * 1.44269504f - peaks[side]) : 0.0f;
  float factor = 1.0f / (sum + swap_lanes(sum, 2u) + sunk);
  if (token > last_token) return;
  float4* to = y + ((token * heads + group_y()) * HEAD + group_z() * 64u * STRETCHES + 16u * member()) / 4u;
  UNROLL for (uint i = 0u; i < 4u * STRETCHES; i++) {
    auto total = [&](uint j) { return factor * side_of(totals[i / 4u * 8u + i % 2u * 4u + j], side, i / 2u % 2u); };
    to[i / 4u * 16u + i % 4u] = float4{total(0u), total(1u), total(2u), total(3u)};
  }
}

void run() {
  Lot lot = lot_of(group_x() * subgroup_count() + subgroup_id(), 16u, 0u, step_tokens());
  if (lot.count == 0u) return;
  uint first_token = lot.first, last_token = first_token + lot.count - 1u, own_table = table_of(first_token, table);
  UNROLL for (uint side = 0u; side < 2u; side++) load_query(side, min(first_token + 8u * side + team(), last_token));
  UNROLL for (uint i = 0u; i < 8u * STRETCHES; i++) totals[i] = no_results();

  uint from = first_seen(position_of(first_token) + 1u), last = seen_end(last_token) - 1u;
  for (uint first_row = from / 32u * 32u; first_row <= last; first_row += 32u) {
    uint block = paged_row(own_table, ring_rows, key_heads, group_y() / group_heads, first_row) * ROW_QUADS;
    // A row that no token sees may hold anything, and a weight of 0 would not hide a NaN. One that is seen is read in its place.
    uint4 rows[2][STRETCHES][4];
    UNROLL for (uint i = 0u; i < 8u; i++) {
      const uint4* row = values + block + (min(max(first_row + 8u * member() + i, from), last) - first_row) * ROW_QUADS + group_z() * 8u * STRETCHES + team();
      UNROLL for (uint s = 0u; s < STRETCHES; s++) rows[i / 4u][s][i % 4u] = row[8u * s];
    }
    Results scores[4];
    score(scores, keys + block + 8u * member() + team());
    UNROLL for (uint side = 0u; side < 2u; side++) weigh(scores, side, first_row);
    UNROLL for (uint i = 0u; i < 2u * STRETCHES; i++) mix_in(scores, i / STRETCHES, i % STRETCHES, rows[i / STRETCHES][i % STRETCHES]);
  }
  UNROLL for (uint side = 0u; side < 2u; side++) write_head(side, first_token + 8u * side + team(), last_token);
}
