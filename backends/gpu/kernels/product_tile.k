// The product of quantised weights with many items, by int8 dot products.
variants MXFP4 TQ3_1S TQ4_1S;
#include "quantized.h"
#include "tile_integers.h"

void run() {
  if (!begin_tile()) return;
  Sums sums = no_sums();
  for (uint first = 0u; first < runs; first += STAGED_RUNS) {
    stage_runs(first);
    for (uint r = 0u; r < min(STAGED_RUNS, runs - first) && sum_item(0u) < tile_count; r++) {
      Run upper = staged_weight(r, sum_row(0u)), lower = staged_weight(r, sum_row(1u));
      UNROLL for (uint i = 0u; i < SUMS; i += 2u) {
        Run a = staged_item(r, sum_item(i));
        sums.v[i] = add_product(sums.v[i], upper, a), sums.v[i + 1u] = add_product(sums.v[i + 1u], lower, a);
      }
    }
  }
  write_sums(sums);
}
