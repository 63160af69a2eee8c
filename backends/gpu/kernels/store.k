// A group for each head of each row. It may turn the head and round it, and then encodes it into a cache.
threads 128;
#include "encode.h"
#include "step.h"

input float x;
output uint cache;
// The last head may be short. Head h of row r is the cache's row h * head_rows + r % ring_rows * row_step.
param uint domain, width, head_size, cache_padded, cache_type, stride, ring_rows, head_rows, row_step, round_count;

void run() {
  uint row = group_y(), first = group_x() * head_size;
  if (row >= rows_of(domain)) return;
  padded = cache_padded, type = cache_type;
  for (uint i = thread_id(); i < padded; i += THREADS) staged[i] = i < min(head_size, width - first) ? x[row * width + first + i] : 0.0f;
  sync();
  turn_staged(row);
  round_staged(round_count, true);
  fit_row();
  uint words = row_words(type, padded), start = row_start(group_x() * head_rows + place_of(domain, row) % ring_rows * row_step, words, stride);
  for (uint index = thread_id(); index < words; index += THREADS) cache[start + index * stride] = word_of(index);
}
