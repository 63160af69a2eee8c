// The product on RDNA 3's matrix unit, in waves of 32. V_WMMA_I32_16X16X16_IU8 multiplies half
// a run of 16 items by that of 16 rows. Lanes n and n + 16 both hold all the bytes of item n and
// of row n. Result i of a lane is for row lane % 16 and item 2 × i + lane / 16.
targets gfx1100 gfx1151 gfx11-generic;
variants TQ4_1S_64 TQ4_1S_128 TQ4_1S_256;
#include "mmq_halves.h"

static_assert(SUBGROUP == 32u, "the lanes are those of a wave of 32");

typedef int Operand __attribute__((vector_size(16)));
typedef int Results __attribute__((vector_size(32)));

Results unit_product(uint4 items, uint4 rows) {
  return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, __builtin_bit_cast(Operand, items), true, __builtin_bit_cast(Operand, rows), Results{}, false);
}

// A wave takes 16 of the items, and every fourth block of 16 rows.
uint wave_item() { return subgroup_id() % 2u * 16u; }
uint own_row(uint i) { return (i / 8u * 4u + subgroup_id() / 2u) * 16u + thread_id() % 16u; }
uint own_item(uint i) { return wave_item() + i % 8u * 2u + thread_id() / 16u % 2u; }
bool busy() { return wave_item() < tile_count; }

void add_run(uint r) {
  Run a = staged_item(r, wave_item() + thread_id() % 16u);
  UNROLL for (uint first = 0u; first < OWNED; first += 8u) {
    Run w = staged_weights(r, own_row(first));
    Results low = unit_product(a.low, w.low), high = unit_product(a.high, w.high);
    UNROLL for (uint i = 0u; i < 8u; i++) owned[first + i] = scaled_sum(owned[first + i], low[i], high[i], w.factors, item_factors(r, own_item(i)));
  }
}

#include "mmq_loop.h"
