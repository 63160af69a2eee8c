// The first half of attention, on any matrix unit and for any type of cache. A group takes 64 queries, of neighbouring
// heads and of one span's neighbouring tokens, through tiles of 32 rows with a running softmax. Keys and then
// values pass through shared memory as binary16. Tiles start at fixed rows, so a query's sums do not depend on its neighbours.
needs unit;
variants 64 128 256;
#include "cached.h"
#include "run.h"
#include "step.h"

// What flash_queries.k has made.
input uint4 queries;
// By token and head: the weighted sum, of partial_size elements, its peak and the sum of its weights.
output float partials;
param uint heads, group_heads, heads_together, partial_size, window;
param uint key_type, key_padded, value_type, value_padded, key_heads, table, ring_rows;

// A shorter head is padded with zeros.
#if defined(VARIANT_64)
#define HEAD 64u
#elif defined(VARIANT_128)
#define HEAD 128u
#else
#define HEAD 256u
#endif
#define QUERIES 64u
#define TILE 32u

// Keys lie row by row, and values element by element. Four words of padding put neighbours in different banks.
#define KEY_STRIDE (HEAD / 2u + 4u)
#define VALUE_STRIDE (TILE / 2u + 4u)
shared uint cached[HEAD * VALUE_STRIDE];

// Each query has a line. It holds a tile's scores, and then their weights as binary16 and 16 copies of what scales
// the earlier sums. In its last four words the query's threads tell each other a number.
#define LINE 36u
#define FACTORS_AT 16u
#define TOLD_AT 32u
shared uint lines[QUERIES * LINE];

// A subgroup has UNIT_M queries. So many have the same, and take turns at the unit's tiles of rows and of elements.
#define SHARERS (THREADS / SUBGROUP * UNIT_M / QUERIES)
#define TOTALS (HEAD / UNIT_N / SHARERS)
UnitLeft own_queries[HEAD / UNIT_K];
UnitSums totals[TOTALS];
uint unit_query() { return subgroup_id() / SHARERS * UNIT_M; }
uint unit_start(uint turn) { return (turn * SHARERS + subgroup_id() % SHARERS) * UNIT_N; }

// The thread's id, taken afresh for each tile so that what is made of it holds no register meanwhile.
uint place;
void renew_place() { place = (thread_id() + afresh(0u)) % THREADS; }

// Outside the unit, four threads have a query, each a quarter of its line. Past their count the last query is repeated.
uint quarter() { return place % 4u; }
uint own_line() { return place / 4u * LINE; }
uint query_count, own_head, seen_from, seen_to;
float peak, sum;

// The first and last rows that any of the queries sees, and their pages.
uint first_row, last_row, own_table;

uint first_seen(uint token) { return window == 0u ? 0u : max(position_of(token) + 1u, window) - window; }

void load_queries() {
  UNROLL for (uint first = 0u; first < HEAD; first += 64u) {
    UNROLL for (uint i = 0u; i < 8u; i += 4u) store_quad(queries[(own_head * HEAD + first) / 8u + i + quarter()], lines, own_line() + 4u * (i + quarter()));
    sync();
    UNROLL for (uint i = 0u; i < 64u / UNIT_K; i++) load_left(own_queries[first / UNIT_K + i], lines, unit_query() * LINE + i * UNIT_K / 2u, LINE);
    sync();
  }
}

// A row that no query sees may hold anything, and a weight of 0 would not hide a NaN. One that is seen is read in its place.
CachedRow row_of(uint row, bool is_value) {
  CachedRow r;
  r.is_value = is_value, r.stride = is_value ? 1u : 32u;
  r.type = afresh(is_value ? value_type : key_type), r.padded = afresh(is_value ? value_padded : key_padded);
  uint stored = paged_row(own_table, afresh(ring_rows), key_heads, group_x() * heads_together / group_heads, min(max(row, first_row), last_row));
  r.start = row_start(stored, row_words(r.type, r.padded), r.stride);
  return r;
}

Halves octet_of(CachedRow r, uint octet) {
  Halves h;
  if (8u * octet >= r.padded) {
    UNROLL for (uint i = 0u; i < 4u; i++) h.pairs[i] = 0u;
  } else if (r.type == CACHE_F16) {
    h = cached_halves(r, octet);
  } else {
    Eight e = cached_eight(r, octet);
    UNROLL for (uint i = 0u; i < 4u; i++) h.pairs[i] = halves_of(e.v[2u * i], e.v[2u * i + 1u]);
  }
  return h;
}

void stage_keys(uint tile) {
  CachedRow r = row_of(tile + place % TILE, false);
  ROLLED for (uint octet = place / TILE; octet < HEAD / 8u; octet += THREADS / TILE) {
    Halves h = octet_of(r, octet);
    store_quad(four_words(h.pairs[0], h.pairs[1], h.pairs[2], h.pairs[3]), cached, place % TILE * KEY_STRIDE + 4u * octet);
  }
}

// A thread takes two neighbouring rows, whose like elements make a word.
void stage_values(uint tile) {
  uint pair = place % (TILE / 2u);
  CachedRow even = row_of(tile + 2u * pair, true), odd = even;
  odd.start = row_of(tile + 2u * pair + 1u, true).start;
  ROLLED for (uint octet = place / (TILE / 2u); octet < HEAD / 8u; octet += THREADS / (TILE / 2u)) {
    Halves a = octet_of(even, octet), b = octet_of(odd, octet);
    UNROLL for (uint i = 0u; i < 4u; i++) {
      at_offset(cached, 8u * octet * VALUE_STRIDE + pair, 2u * i * VALUE_STRIDE) = (a.pairs[i] & 0xffffu) | b.pairs[i] << 16;
      at_offset(cached, 8u * octet * VALUE_STRIDE + pair, (2u * i + 1u) * VALUE_STRIDE) = a.pairs[i] >> 16 | (b.pairs[i] & 0xffff0000u);
    }
  }
}

void score() {
  ROLLED for (uint row = unit_start(0u); row < TILE; row += SHARERS * UNIT_N) {
    UnitSums scores;
    clear_sums(scores);
    UNROLL for (uint i = 0u; i < HEAD / UNIT_K; i++) {
      UnitRight some_keys;
      load_right(some_keys, cached, row * KEY_STRIDE + i * UNIT_K / 2u, KEY_STRIDE);
      add_products(scores, own_queries[i], some_keys);
    }
    store_sums(scores, lines, unit_query() * LINE + row, LINE);
  }
}

void tell(float x) { lines[own_line() + TOLD_AT + quarter()] = bits_of(x); }
float told(uint i) { return float_of(at_offset(lines, own_line() + TOLD_AT, i)); }

// seen_scores gives the thread's eight, or NO_SCORE where the query does not see the row, and tells the highest.
Eight seen_scores(uint tile) {
  Eight scores;
  float highest = NO_SCORE;
  UNROLL for (uint i = 0u; i < 8u; i++) {
    float s = float_of(at_offset(lines, own_line() + 8u * quarter(), i));
    scores.v[i] = tile + 8u * quarter() + i - seen_from < seen_to - seen_from ? s : NO_SCORE;
    highest = max(highest, scores.v[i]);
  }
  tell(highest);
  return scores;
}

// All weights are 2^14 times too large, since some units flush subnormal halves, and a long tail is made of those.
// The peak that is handed on is lower by the logarithm of that, so a sink gets its true share.
#define LOG_OF_EXCESS 9.70406053f
void weigh(Eight scores) {
  float raised = max(peak, max(max(told(0u), told(1u)), max(told(2u), told(3u)))), keep = decay(peak - raised);
  peak = raised, sum *= keep;
  uint pairs[4];
  UNROLL for (uint i = 0u; i < 4u; i++) {
    float a = 16384.0f * decay(scores.v[2u * i] - peak), b = 16384.0f * decay(scores.v[2u * i + 1u] - peak);
    sum += a + b, pairs[i] = halves_of(a, b);
  }
  store_quad(four_words(pairs[0], pairs[1], pairs[2], pairs[3]), lines, own_line() + 4u * quarter());
  store_quad(four_words(bits_of(keep), bits_of(keep), bits_of(keep), bits_of(keep)), lines, own_line() + FACTORS_AT + 4u * quarter());
}

void mix_tile() {
  UnitSums factors;
  load_sums(factors, lines, unit_query() * LINE + FACTORS_AT, LINE);
  UNROLL for (uint i = 0u; i < TOTALS; i++) scale_sums(totals[i], factors);
  UNROLL for (uint word = 0u; word < TILE / 2u; word += UNIT_K / 2u) {
    UnitLeft weights;
    load_left(weights, lines, unit_query() * LINE + word, LINE);
    UNROLL for (uint i = 0u; i < TOTALS; i++) {
      UnitRight some_values;
      load_right(some_values, cached, unit_start(i) * VALUE_STRIDE + word, VALUE_STRIDE);
      add_products(totals[i], weights, some_values);
    }
  }
}

// write_partials passes the totals through the lines, a turn at a time. No unit has over 32 elements in one.
void write_partials() {
  uint at = own_head * (partial_size + 2u);
  bool wanted = place / 4u < query_count;
  tell(sum);
  UNROLL for (uint turn = 0u; turn < TOTALS; turn++) {
    store_sums(totals[turn], lines, unit_query() * LINE + unit_start(0u), LINE);
    sync();
    UNROLL for (uint i = 0u; i < SHARERS * UNIT_N; i += 4u) {
      uint element = turn * SHARERS * UNIT_N + i + quarter();
      if (wanted && element < partial_size) partials[at + element] = float_of(lines[own_line() + i + quarter()]);
    }
    sync();
  }
  if (wanted && quarter() == 0u) partials[at + partial_size] = peak - LOG_OF_EXCESS, partials[at + partial_size + 1u] = told(0u) + told(1u) + told(2u) + told(3u);
}

void run() {
  Lot lot = lot_of(group_y(), QUERIES / heads_together, 0u, step_tokens());
  if (lot.count == 0u) return;
  query_count = lot.count * heads_together;
  uint query = min(thread_id() / 4u, query_count - 1u), token = lot.first + query / heads_together;
  own_head = token * heads + group_x() * heads_together + query % heads_together;
  seen_from = first_seen(token), seen_to = seen_end(token);
  first_row = first_seen(lot.first), last_row = seen_end(lot.first + lot.count - 1u) - 1u, own_table = table_of(lot.first, table);
  peak = 0.5f * NO_SCORE, sum = 0.0f; // above an unseen row's score, which so has no weight
  UNROLL for (uint i = 0u; i < TOTALS; i++) clear_sums(totals[i]);
  renew_place();
  load_queries();

  bool busy = unit_query() < query_count;
  ROLLED for (uint tile = first_row / TILE * TILE; tile <= last_row; tile += TILE) {
    renew_place();
    stage_keys(tile);
    sync();
    if (busy) score();
    sync();
    stage_values(tile);
    Eight scores = seen_scores(tile);
    sync();
    weigh(scores);
    sync();
    if (busy) mix_tile();
    sync();
  }
  renew_place();
  write_partials();
}
