// The product of weights with many items, on any matrix unit. A group takes 128 rows and 64 items, or one expert's
// list. It passes both through shared memory as binary16, in stages of two runs, and reads each stage during the last.
needs unit;
variants F16 BF16 MXFP4 TQ4_1S;
#include "quantized.h"
#include "product.h"

// What unit_items.k has made.
input uint4 halves;
input float item_scales;

#define ROWS 128u
#define ITEMS 64u
// The most items in one of group_experts' lists.
#define LIST_ITEMS 32u
// A stage of a row has 32 words. With four more, neighbouring rows lie in different banks.
#define STRIDE 36u
#define ITEMS_AT (ROWS * STRIDE)

// The subgroups form a grid, and each has so many of the unit's tiles down the items and across the rows.
#define DOWN (SUBGROUP < 32u ? 4u : 2u)
#define ACROSS (THREADS / SUBGROUP / DOWN)
#define TILES_DOWN (ITEMS / DOWN / UNIT_M)
#define TILES_ACROSS (ROWS / ACROSS / UNIT_N)

shared uint staged[(ROWS + ITEMS) * STRIDE];

UnitSums sums[TILES_DOWN * TILES_ACROSS];
uint item_count;

#ifdef VARIANT_MXFP4
// MXFP4's scales reach beyond binary16 both ways. So a row is scaled to make its greatest 2^11, which keeps every weight
// under 2^15. A panel ends with those scales' exponents, and a thread writes the row that it loads.
uint row_exponent;
float row_sum(float sum) { return sum * float_of((row_exponent - 12u) << 23); }
#else
float row_sum(float sum) { return sum; }
#endif

uint tile_item(uint down) { return (subgroup_id() / ACROSS * TILES_DOWN + down) * UNIT_M; }
uint tile_row(uint across) { return (subgroup_id() % ACROSS * TILES_ACROSS + across) * UNIT_N; }
uint list_at() { return group_y() * (2u + LIST_ITEMS); }

// Past their count the last item is repeated.
uint item_of(uint i) {
  i = min(i, item_count - 1u);
  return slots == 0u ? group_y() * ITEMS + i : uint(choices[list_at() + 2u + i]);
}

// Share is a thread's part of a stage: one run of a row, and two quads of an item.
struct Share {
#ifdef QUANTIZED
  Fetched stored;
#else
  uint4 stored[4];
#endif
  uint4 item[2];
};

// A run past the row's end repeats the last, and meets zeros.
Share load_share(uint panel, uint lane, uint item_start, uint stage) {
  Share s;
  uint index = min(2u * stage + thread_id() / ROWS, runs - 1u);
#ifdef QUANTIZED
  s.stored = fetch_run(panel, lane, index);
#else
  UNROLL for (uint i = 0u; i < 4u; i++) s.stored[i] = float_quad(panel, lane, index, i);
#endif
  UNROLL for (uint i = 0u; i < 2u; i++) s.item[i] = at_offset(halves, item_start + 8u * stage, 4u * i);
  return s;
}

void put_quad(uint at, uint4 quad) { store_quad(quad, staged, at); }

#ifdef QUANTIZED
uint weight_pair(Run r, uint pair) {
  uint codes = code_word(r, pair / 2u) >> pair % 2u * 16u;
  float size = float_of(pair < 8u ? r.factors.x : r.factors.y), least = float_of(pair < 8u ? r.factors.z : r.factors.w);
  return halves_of(fma(size, float(int(codes << 24) >> 24), least), fma(size, float(int(codes << 16) >> 24), least));
}
#elif defined(VARIANT_F16)
uint stored_pair(uint word) { return word; }
#else
uint stored_pair(uint word) { return halves_of(weight_in(word, 0u), weight_in(word, 1u)); }
#endif

void put_share(Share s) {
  uint at = thread_id() % ROWS * STRIDE + thread_id() / ROWS * 16u;
#ifdef QUANTIZED
  Run r = decoded(s.stored);
#ifdef VARIANT_MXFP4
  r.factors.x = r.factors.y = bits_of(float_of(r.factors.x) * float_of((266u - row_exponent) << 23));
#endif
  UNROLL for (uint i = 0u; i < 16u; i += 4u) put_quad(at + i, four_words(weight_pair(r, i), weight_pair(r, i + 1u), weight_pair(r, i + 2u), weight_pair(r, i + 3u)));
#else
  UNROLL for (uint i = 0u; i < 4u; i++) {
    put_quad(at + 4u * i, four_words(stored_pair(s.stored[i].x), stored_pair(s.stored[i].y), stored_pair(s.stored[i].z), stored_pair(s.stored[i].w)));
  }
#endif
  UNROLL for (uint i = 0u; i < 2u; i++) put_quad(ITEMS_AT + thread_id() / 4u * STRIDE + thread_id() % 4u * 4u + 16u * i, s.item[i]);
}

void multiply_stage() {
  UNROLL for (uint word = 0u; word < 32u; word += UNIT_K / 2u) {
    UnitLeft items[TILES_DOWN];
    UNROLL for (uint i = 0u; i < TILES_DOWN; i++) load_left(items[i], staged, ITEMS_AT + tile_item(i) * STRIDE + word, STRIDE);
    UNROLL for (uint j = 0u; j < TILES_ACROSS; j++) {
      UnitRight rows;
      load_right(rows, staged, tile_row(j) * STRIDE + word, STRIDE);
      UNROLL for (uint i = 0u; i < TILES_DOWN; i++) add_products(sums[i * TILES_ACROSS + j], items[i], rows);
    }
  }
}

// write_items passes the sums of 32 items through shared memory, so that neighbouring threads write neighbouring rows.
void write_items(uint first) {
  const uint stride = ROWS + 4u;
  sync(); // what lay there has been read
  if (tile_item(0u) - first < 32u) {
    UNROLL for (uint i = 0u; i < TILES_DOWN * TILES_ACROSS; i++) {
      store_sums(sums[i], staged, (tile_item(i / TILES_ACROSS) - first) * stride + tile_row(i % TILES_ACROSS), stride);
    }
  }
  sync();
  uint row = group_x() * ROWS + thread_id() % ROWS;
  ROLLED for (uint i = thread_id() / ROWS; i < min(32u, item_count - first) && row < part_rows; i += THREADS / ROWS) {
    uint item = item_of(first + i);
    write_sum(item, row, row_sum(float_of(staged[i * stride + thread_id() % ROWS]) * item_scales[item / sharing]));
  }
}

void run() {
  uint expert = slots == 0u ? 0u : uint(choices[list_at() + 1u]);
  item_count = slots == 0u ? min(ITEMS, max(rows_of(domain), group_y() * ITEMS) - group_y() * ITEMS) : uint(choices[list_at()]);
  if (item_count == 0u || expert - first_expert >= part_experts) return;

  // Past the part's end, the last row is read again.
  uint row = min(group_x() * ROWS + thread_id() % ROWS, part_rows - 1u), panel = panel_of(expert, row);
#ifdef VARIANT_MXFP4
  row_exponent = max(byte_field(panel + runs * BLOCK_WORDS, row % 32u, 0u), 13u);
#endif
  uint stages = (runs + 1u) / 2u, item_start = item_of(thread_id() / 4u) / sharing * 8u * stages + thread_id() % 4u;
  UNROLL for (uint i = 0u; i < TILES_DOWN * TILES_ACROSS; i++) clear_sums(sums[i]);
  Share next = load_share(panel, row % 32u, item_start, 0u);
  ROLLED for (uint stage = 0u; stage < stages; stage++) {
    sync(); // the last stage has been read
    put_share(next);
    sync();
    next = load_share(panel, row % 32u, item_start, min(stage + 1u, stages - 1u));
    if (tile_item(0u) < item_count) multiply_stage();
  }
  ROLLED for (uint first = 0u; first < item_count; first += 32u) write_items(first);
}
