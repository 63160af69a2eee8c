// Finds a block's entries in a compressor's history.
#include "step.h"

// A row has that many entries of that width. The history's rows lie row_stride apart.
param uint domain, entries, width, table, ring_rows, row_stride;

// before_start is how many of a row's entries would come before position 0.
uint before_start(uint row) { return max((place_of(domain, row) + 1u) * domain, entries) - (place_of(domain, row) + 1u) * domain; }

// entry_at is where an entry starts. Where blocks overlap, a block's own entries are second halves.
uint entry_at(uint row, uint entry) {
  return paged_row(table, ring_rows, 1u, 0u, (place_of(domain, row) + 1u) * domain + entry - entries) * row_stride + (entry >= domain ? width : 0u);
}
